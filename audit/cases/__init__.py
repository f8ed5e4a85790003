"""What happens at the utility: sound customers, and each kind of fault with its remedy."""

from audit.cases import figures, formulas, implausible, master_data, missing, sound, sources
from audit.cases.case import Case

CASES = [
    member
    for module in (sound, implausible, missing, sources, formulas, figures, master_data)
    for member in vars(module).values()
    if isinstance(member, Case)
]
