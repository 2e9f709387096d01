"""`make bench`: pgsluice against PgBouncer, Odyssey and no pooler at all.

    workloads.py   the table of workloads; a new one is a row there
    scripts.py     their SQL
    loads.py       the kinds of load: each drives a pooler and returns figures
    surges.py      the open-loop kinds, and callers.c, which makes their requests
    reports.py     queries beside SHOW and scrapes
    outages.py     restarts, failovers and dropped links
    stage.py       the server that every round shares, and delay.c, the relay that moves it away
    contenders.py  who is measured, and how each is started
    metrics.py     what a figure can be
    results.py     the figures of a run, and their JSON
    report.py      medians and ratios, as text
    chart.py       the same, as SVG
    timeline.py    the plot of a surge
    __main__.py    options and rounds

What keeps it fair: pgsluice and PgBouncer get the same ini, the same server and the same client.
Every round has a fresh pooler process. Who goes first alternates. Warming up is not measured, and
transactions and CPU are counted over the same interval. After any client error a contender has
no figures for that workload, and the run fails; but the open-loop kinds count their errors.
"""
