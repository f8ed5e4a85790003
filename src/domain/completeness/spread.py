"""A change to an account is felt by the MaLo that it serves and by the formulas that read it."""

from dataclasses import replace

import numpy as np

from domain.master_data.directory import Directory
from domain.spans import Spans, overlaps


def with_dependants(directory: Directory, changed: Spans) -> Spans:
    """One window for each account that is changed, or draws on one that is."""
    links, formulas = directory.all_links, directory.formulas
    sources = [directory.source_accounts(formula) for formula in formulas]
    readers = directory.formula_spans[np.repeat(np.arange(len(formulas)), list(map(len, sources)))]
    dependants = links.owners + readers
    drawn_on = replace(dependants, keys=np.concatenate([links.melos, *sources]))
    windows = changed.hulls()
    # Formulas form no cycle, so each round reaches one level further or is the last.
    for _ in range(len(formulas) + 1):
        edges, _, shared = overlaps(drawn_on, windows)
        wider = (windows + replace(shared, keys=dependants.keys[edges])).hulls()
        if all(map(np.array_equal, vars(wider).values(), vars(windows).values())):
            break
        windows = wider
    return windows
