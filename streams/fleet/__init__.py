"""What no single session can show: totals, shared outages, families, alerts and the dashboard.

worker: stats --> PREFIX.totals --> fleet app: model --> holds, into the events log
                  (reports)                     |------> fleet decisions --> alerts
                                                '------> dashboard
"""
