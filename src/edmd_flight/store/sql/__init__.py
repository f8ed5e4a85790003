"""SQL over a caller's readings, run by DataFusion in a process of its own for each query.

The process plans the query against empty tables, which shows what it demands of them. The server
answers with the sources of those rows, and the process plans the query again, over the sources.
"""
