CREATE TABLE reading_orders (
    tenant              text COLLATE "C" NOT NULL,
    position            bigint GENERATED ALWAYS AS IDENTITY,
    order_id            text COLLATE "C" PRIMARY KEY DEFAULT gen_random_uuid(),
    -- After an erasure, a pseudonym in lower case, which no request can name.
    malo_id             text COLLATE "C" NOT NULL,
    melo_id             text COLLATE "C",
    sparte              smallint CHECK (sparte BETWEEN 0 AND 3),
    anlass              text NOT NULL CHECK (anlass IN (
        'LIEFERBEGINN', 'LIEFERENDE', 'JAHRESABLESUNG', 'ZWISCHENABLESUNG', 'EINZUG', 'AUSZUG',
        'SPERRUNG', 'ENTSPERRUNG', 'SONDERABLESUNG', 'INSRPT_STOERUNG', 'ISMS_AUSLESUNG'
    )),
    auftraggeber_rolle  text NOT NULL CHECK (auftraggeber_rolle IN ('LF', 'MSB', 'NB', 'ESA')),
    auftraggeber_mp_id  text,
    msb_mp_id           text,
    geplant_am          date NOT NULL,
    ausfuehrt_bis       date NOT NULL CHECK (ausfuehrt_bis >= geplant_am),
    campaign_year       integer,
    process_id          text,
    -- A digest of the process id, which stays unique if the id itself must be erased.
    process_key         bytea,
    auftrag_position_id text,
    status              text NOT NULL DEFAULT 'OFFEN' CHECK (status IN (
        'OFFEN', 'BEAUFTRAGT', 'AUSGEFUEHRT', 'STORNIERT', 'FEHLGESCHLAGEN'
    )),
    -- The register state.
    kwh_millionths      bigint CHECK (kwh_millionths >= 0),
    cubic_millionths    bigint CHECK (cubic_millionths >= 0),
    read_us             bigint,
    delivery_id         text COLLATE "C",
    fehlschlag_grund    text CHECK (fehlschlag_grund IN (
        'KEIN_ZUTRITT', 'ZAEHLER_UNZUGAENGLICH', 'ZAEHLER_DEFEKT', 'ZAEHLER_NICHT_AUFFINDBAR',
        'KUNDE_VERWEIGERT', 'ABLESUNG_UNPLAUSIBEL', 'SONSTIGES'
    )),
    notiz               text,
    created_us          bigint NOT NULL,
    dispatched_us       bigint,
    closed_us           bigint,
    actor               text NOT NULL,
    CONSTRAINT failure_has_its_grund
        CHECK ((status = 'FEHLGESCHLAGEN') = (fehlschlag_grund IS NOT NULL)),
    CONSTRAINT annual_reading_has_its_year
        CHECK ((anlass = 'JAHRESABLESUNG') = (campaign_year IS NOT NULL)),
    CONSTRAINT final_status_has_its_time
        CHECK ((status IN ('OFFEN', 'BEAUFTRAGT')) = (closed_us IS NULL))
);

-- Together these make ordering idempotent. The second also finds a location's orders.
CREATE UNIQUE INDEX orders_by_process ON reading_orders (process_key, tenant)
    WHERE process_key IS NOT NULL;
CREATE UNIQUE INDEX orders_by_location
    ON reading_orders (malo_id, tenant, anlass, geplant_am, process_key) NULLS NOT DISTINCT;

CREATE INDEX orders_in_order ON reading_orders (tenant, position);
CREATE INDEX open_orders_by_day ON reading_orders (tenant, geplant_am) WHERE closed_us IS NULL;

-- Why the last attempt to deliver the event failed.
ALTER TABLE outbox ADD last_failure text;

CREATE INDEX outbox_by_turn ON outbox (next_try_us, position);
