"""The tracer provider of a traced program, set up from the environment."""

import os

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor


class Exporter(OTLPSpanExporter):
    """Leaves out the spans with `LEAVE_OUT` in their names, as a Collector might."""

    def export(self, spans):
        if word := os.environ.get("LEAVE_OUT"):
            spans = [span for span in spans if word not in span.name]
        return super().export(spans)


def start_exporting():
    provider = TracerProvider()
    processor = {"simple": SimpleSpanProcessor, "batch": BatchSpanProcessor}
    provider.add_span_processor(processor[os.environ["SPAN_PROCESSOR"]](Exporter()))
    trace.set_tracer_provider(provider)
