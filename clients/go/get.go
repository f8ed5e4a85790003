package edmd

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
)

// Query selects values in force. The zero value selects all of meter_reads.
type Query struct {
	// Table is meter_reads, the default, or esa_typ2_reads.
	Table string `json:"table"`
	// MaloIDs selects every location if it is nil, and none if it is empty.
	MaloIDs []string `json:"malo_ids,omitzero"`
	// OBISCodes selects registers in the same way. The empty code stands for unlabelled series.
	OBISCodes []string `json:"obis_codes,omitzero"`
	// From and To select the intervals that start in this half-open range.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// AsOf gives the values as they stood at that instant.
	AsOf time.Time `json:"as_of,omitzero"`
	// BillableOnly leaves out FAULTY and UNKNOWN values.
	BillableOnly bool `json:"billable_only,omitzero"`
	// Registers is "import" or "export", for just what billing adds up.
	Registers string `json:"registers,omitzero"`
	// WithMelos gives a named MaLo, without Registers, also what it is billed from its MeLos.
	WithMelos bool `json:"with_melos,omitzero"`
	// Columns names the columns. For sums ask for the decimal "value": "quantity_kwh" is a float.
	Columns []string `json:"columns,omitzero"`
	// Encoding is "compact" for dictionary-encoded strings.
	Encoding string `json:"encoding,omitzero"`
}

// Batches is the answer to a query, as an Arrow record reader. Check Err after the last batch:
// a broken stream ends early, and only Err says so.
type Batches struct {
	*flight.Reader
	// AsOf is the instant that is being read. A query with it gives the same rows again.
	AsOf time.Time

	cancel context.CancelFunc
}

// Close ends the call, and releases the reader.
func (b *Batches) Close() {
	b.cancel()
	b.Release()
}

// Get streams the values in force. Rows of one series come together, in time order. The call is
// retried until its answer begins.
func (c *Client) Get(ctx context.Context, query Query) (*Batches, error) {
	query.Table = cmp.Or(query.Table, defaultTable)
	ticket, err := json.Marshal(query)
	if err != nil {
		return nil, invalidInput("%v", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	batches := &Batches{cancel: cancel}
	err = c.retry.run(ctx, func() error {
		stream, err := c.flight.DoGet(ctx, &flight.Ticket{Ticket: ticket})
		if err != nil {
			return flightError(err, nil)
		}
		if batches.Reader, err = flight.NewRecordReader(typedErrors{stream}); err != nil {
			return err
		}
		asOf, _ := batches.Schema().Metadata().GetValue("as_of")
		batches.AsOf, err = time.Parse(time.RFC3339, asOf)
		return err
	})
	if err != nil {
		cancel()
		return nil, err
	}
	return batches, nil
}

type typedErrors struct {
	stream flight.FlightService_DoGetClient
}

func (t typedErrors) Recv() (*flight.FlightData, error) {
	data, err := t.stream.Recv()
	if err != nil && err != io.EOF {
		return nil, flightError(err, t.stream.Trailer())
	}
	return data, err
}
