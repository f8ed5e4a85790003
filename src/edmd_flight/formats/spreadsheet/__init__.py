"""Reads the CSV and Excel files that grid operators' portals export.

`reader.read_spreadsheet(data, options, limits)` takes a file's bytes, `options.SpreadsheetOptions`
and `options.SpreadsheetLimits`, and returns an `understanding.Spreadsheet`. It raises
`InvalidInput` for whatever the file and the options leave open.
"""
