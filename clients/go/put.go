package edmd

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"google.golang.org/protobuf/encoding/protojson"

	"edmd/clients/go/edmdv1"
)

const (
	defaultTable = "meter_reads"
	// A message of this many rows holds about a megabyte, far below the server's limit.
	messageRows = 16384
)

// PutOptions describe a delivery. Every field may be left out.
type PutOptions struct {
	// Table is meter_reads, the default, or esa_typ2_reads.
	Table string `json:"table"`
	// SessionID names the delivery. The same rows under the same id are stored once, and other
	// rows are refused. It is generated if it is empty.
	SessionID string `json:"session_id"`
	// Version is when the sender stated the values. The default is their arrival.
	Version time.Time `json:"version,omitzero"`
	// Source, SenderMPID and PID are stored as the delivery's provenance.
	Source     string `json:"source,omitzero"`
	SenderMPID string `json:"sender_mp_id,omitzero"`
	PID        int    `json:"pid,omitzero"`
	// ValidateOnly gives the receipt, and stores nothing.
	ValidateOnly bool `json:"validate_only,omitzero"`
}

// Put stores what a reader yields as one delivery, which is durable when Put returns. If the
// reader fails or panics, nothing is stored.
//
// A reader can be read only once, so Put makes one attempt. [Client.PutTable] retries.
func (c *Client) Put(
	ctx context.Context, batches array.RecordReader, options PutOptions,
) (*edmdv1.Receipt, error) {
	upload := c.newUpload(options)
	err := upload.attempt(ctx, batches)
	return upload.receipt, upload.inDoubt.explain(err, upload.options.SessionID)
}

// PutTable is like [Client.Put], but sends the table again if an attempt fails. It is never
// stored twice.
func (c *Client) PutTable(
	ctx context.Context, table arrow.Table, options PutOptions,
) (*edmdv1.Receipt, error) {
	upload := c.newUpload(options)
	err := c.retry.run(ctx, func() error {
		batches := array.NewTableReader(table, messageRows)
		defer batches.Release()
		return upload.attempt(ctx, batches)
	})
	return upload.receipt, upload.inDoubt.explain(err, upload.options.SessionID)
}

// upload is the state of one delivery, across its attempts.
type upload struct {
	flight  flight.FlightServiceClient
	options PutOptions
	receipt *edmdv1.Receipt
	inDoubt doubt
}

func (c *Client) newUpload(options PutOptions) *upload {
	options.Table = cmp.Or(options.Table, defaultTable)
	options.SessionID = cmp.Or(options.SessionID, rand.Text())
	return &upload{flight: c.flight, options: options}
}

func (u *upload) attempt(ctx context.Context, batches array.RecordReader) error {
	command, err := json.Marshal(u.options)
	if err != nil {
		return invalidInput("%v", err)
	}
	// The server commits a stream that ends cleanly. Every other way out cancels it.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := u.flight.DoPut(ctx)
	if err != nil {
		return flightError(err, nil)
	}
	writer := flight.NewRecordWriter(stream, ipc.WithSchema(batches.Schema()))
	writer.SetFlightDescriptor(&flight.FlightDescriptor{Type: flight.DescriptorCMD, Cmd: command})

	err = writeAll(writer, batches)
	if readErr := batches.Err(); readErr != nil {
		return fmt.Errorf("edmd: nothing was stored, because the input failed: %w", readErr)
	}
	if errors.Is(err, io.EOF) {
		// The call is over, and only its status says why.
		_, err = stream.Recv()
		return flightError(err, stream.Trailer())
	}
	if err != nil {
		return invalidInput("the input cannot be sent: %v", err)
	}
	err = u.commit(stream)
	if !u.options.ValidateOnly {
		u.inDoubt.note(err)
	}
	return err
}

func writeAll(writer *flight.Writer, batches array.RecordReader) error {
	for batches.Next() {
		batch := batches.RecordBatch()
		for start := int64(0); start < batch.NumRows(); start += messageRows {
			message := batch.NewSlice(start, min(start+messageRows, batch.NumRows()))
			err := writer.Write(message)
			message.Release()
			if err != nil {
				return err
			}
		}
	}
	// This sends the schema if no batch did. It leaves the stream open.
	return writer.Close()
}

func (u *upload) commit(stream flight.FlightService_DoPutClient) error {
	if err := stream.CloseSend(); err != nil {
		return flightError(err, nil)
	}
	reply, err := stream.Recv()
	if err != nil {
		return flightError(err, stream.Trailer())
	}
	receipt := new(edmdv1.Receipt)
	decoder := protojson.UnmarshalOptions{DiscardUnknown: true}
	if err := decoder.Unmarshal(reply.AppMetadata, receipt); err != nil {
		return unanswered(err)
	}
	u.receipt = receipt
	return nil
}
