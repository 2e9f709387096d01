"""`make bench`: pgsluice against PgBouncer.

    workloads.py   the table of workloads; a new one is a row there
    loads.py       the kinds of load: each drives a pooler and returns figures
    metrics.py     what a figure can be
    report.py      medians and ratios
    __main__.py    options, contenders and rounds

What keeps it fair: both poolers get the same ini, the same server and the same client. Every
round has a fresh pooler process. Who goes first alternates. Warming up is not measured, and
transactions and CPU are counted over the same interval. Any client error ends the run.
"""
