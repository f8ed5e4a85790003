"""Reads tables of records, such as master data, from the files that an ERP system saves.

The steps: cells (`grids`), the column under each header (`headers`), typed values (`fields`,
`dates`, `numbers`), and the table's rows (`tables`, one declaration each). `reader` joins them.
"""
