"""The ways into the server. Each write gives a function that takes it back."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import partial
from itertools import chain
from json import dumps
from uuid import uuid4

import pyarrow as pa

from tests.support import edifact
from tests.support.web import Web
from tests.support.wire import Wire

REASON = "Found while closing the month."
_QUALIFIERS = {"MEASURED": 220, "PRELIMINARY": "Z18", "ESTIMATED": 187, "FAULTY": 20}


class Refused(Exception):
    """The server has declined a request."""


@dataclass(frozen=True)
class Register:
    malo_id: str
    obis_code: str
    sparte: str

    @property
    def unit(self):
        return "m3" if self.sparte == "WASSER" else "kWh"


class Doors:
    def __init__(self, server):
        self.server, self.wire, self._web = server, Wire(server), Web(server)

    def post(self, path, **request):
        reply = self._web.post(path, timeout=300, **request)
        if not reply.ok:
            raise Refused(f"{path} answered {reply.status_code}: {reply.text[:300]}")
        return reply.json(parse_float=Decimal)

    def call(self, method, **fields):
        return self.post(f"/methods/{method}", data=dumps(fields, default=_text))

    def put(self, columns, **command):
        try:
            return self.wire.put(pa.table(columns), **command)
        except pa.ArrowInvalid as error:
            raise Refused(f"DoPut answered: {str(error)[:300]}") from error

    def flight(self, register, values, quality="MEASURED", **same_in_all_rows):
        starts, ends, amounts = zip(*values, strict=True)
        same = vars(register) | {"quality": quality} | same_in_all_rows
        columns = {"dtm_from": starts, "dtm_to": ends, "value": list(map(_text, amounts))}
        receipt = self.put(columns | {name: [cell] * len(values) for name, cell in same.items()})
        return self._withdrawal(receipt)

    def push(self, register, values, quality="MEASURED", **keys):
        intervals = [{"from": start, "to": end, "value": amount} for start, end, amount in values]
        document = vars(register) | {"quality": quality, "intervals": intervals} | keys
        route = {"STROM": "rlm/{}", "GAS": "gas/{}"}.get(register.sparte, "{}/bulk")
        path = "/meter-reads/" + route.format(register.malo_id)
        return self._withdrawal(self.post(path, data=dumps(document, default=_text))["receipt"])

    def mscons(self, register, values, quality="MEASURED", *, issued):
        segments = []
        for start, end, amount in values:
            quantity = f"QTY+{_QUALIFIERS[quality]}:{amount:f}"
            segments += [quantity, edifact.dtm(163, start), edifact.dtm(164, end)]
        pid = 13008 if register.sparte == "GAS" else 13025
        return self._message(register, edifact.line(register.obis_code, *segments), pid, issued)

    def mscons_states(self, register, states):
        lines = (edifact.state(state, instant, register.obis_code) for instant, state in states)
        return self._message(register, chain(["RFF+MG:1"], *lines), 13017, issued=states[-1][0])

    def csv(self, register, values, quality="MEASURED"):
        same = (
            f"{register.malo_id};{register.obis_code};{register.sparte};{register.unit};{quality}"
        )
        rows = ["malo_id;obis_code;sparte;unit;quality;dtm_from;dtm_to;value"]
        rows += [f"{same};{';'.join(map(_text, value))}" for value in values]
        return self._import("values.csv", "\n".join(rows).encode(), decimal="point", again="true")

    def readings(self, gauge_id, states, source="remote", **same_in_all_rows):
        """Stores register states, each an instant and a number."""
        instants, numbers = zip(*states, strict=True)
        same = {"gauge_id": gauge_id, "source": source} | same_in_all_rows
        columns = {"read_at": instants, "value": list(map(_text, numbers))}
        columns |= {name: [cell] * len(states) for name, cell in same.items()}
        receipt = self.put(columns, table="readings")
        return partial(self.call, "UndoImport", import_id=receipt["import_id"], reason=REASON)

    def correct(self, register, values):
        same = {"obis_code": register.obis_code, "reason": REASON}
        corrections = [
            same | {"dtm_from": start, "dtm_to": end, "corrected_kwh": amount}
            for start, end, amount in values
        ]
        answer = self.call("CorrectReadings", malo_id=register.malo_id, corrections=corrections)
        return self._withdrawal(answer["receipt"])

    def _withdrawal(self, receipt):
        delivery_id = receipt["delivery_id"]
        return partial(self.call, "WithdrawDelivery", delivery_id=delivery_id, reason=REASON)

    def _message(self, register, segments, pid, issued):
        head = {"pid": pid, "number": uuid4().hex, "issued": f"{issued:%Y%m%d%H%M}"}
        message = edifact.message(*segments, **head, at=register.malo_id)
        return self._import("values.edi", edifact.interchange(message))

    def _import(self, name, content, **options):
        [report] = self.post("/imports", params={"name": name} | options, data=content)["files"]
        return partial(self.call, "UndoFileImport", import_id=report["import_id"], reason=REASON)


def _text(cell):
    return cell.isoformat() if isinstance(cell, datetime) else f"{cell:f}"
