"""The narrowest policy change that would have spared a stopped run, and what else it alters.

`search` finds the change and `effects` judges other runs by it; neither needs Kafka. `from_topic`
feeds both from the events topic.
"""

from .stopped_run import StoppedRun

__all__ = ["StoppedRun"]
