package edmd_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	edmd "edmd/clients/go"
)

func TestALargeBatchArrivesWholeAndOnce(t *testing.T) {
	client := dial(t, freshTenant(t))
	batch := quarterHours(40_000, "0.000001")
	options := edmd.PutOptions{SessionID: "year", Version: monday, Source: "MSCONS", PID: 13025}

	for _, replayed := range []bool{false, true} {
		reader, err := array.NewRecordReader(batch.Schema(), []arrow.RecordBatch{batch})
		check(t, err)
		receipt, err := client.Put(t.Context(), reader, options)
		check(t, err)
		expect(t, "inserted", receipt.Inserted, 40_000)
		expect(t, "replayed", receipt.Replayed, replayed)
	}
	expect(t, "the total", total(t, client, edmd.Query{}), "0.040000")

	_, err := client.PutTable(t.Context(), asTable(quarterHours(1, "1")), options)
	expectFailure(t, err, edmd.ErrSessionConflict)
}

func TestAQuerySelects(t *testing.T) {
	client := dial(t, freshTenant(t))
	putMonday(t, client)

	for _, row := range []struct {
		name  string
		query edmd.Query
		want  string
	}{
		{"one location", edmd.Query{MaloIDs: []string{maloID}}, "24.000000"},
		{"no location", edmd.Query{MaloIDs: []string{}}, "0.000000"},
		{"the unlabelled series", edmd.Query{OBISCodes: []string{""}}, "24.000000"},
		{"another register", edmd.Query{OBISCodes: []string{"1-0:2.29.0"}}, "0.000000"},
		{"an hour", edmd.Query{From: monday.Add(time.Hour), To: monday.Add(2 * time.Hour)}, "1.000000"},
		{"billing", edmd.Query{Registers: "import", BillableOnly: true, Encoding: "compact"}, "24.000000"},
	} {
		expect(t, row.name, total(t, client, row.query), row.want)
	}
	_, err := client.Get(t.Context(), edmd.Query{Columns: []string{"colour"}})
	message := expectFailure(t, err, edmd.ErrInvalidInput).Message
	expect(t, "naming the column in "+message, strings.Contains(message, "colour"), true)
	expect(t, "Arrow's words in "+message, strings.Contains(message, "Detail"), false)
}

func TestAProducerThatFailsHalfWayStoresNothing(t *testing.T) {
	client := dial(t, freshTenant(t))
	half := quarterHours(48, "0.25")

	for name, fail := range map[string]func(cancel func()) error{
		"an error":      func(func()) error { return errors.New("the head-end went away") },
		"an early end":  func(func()) error { return io.ErrUnexpectedEOF },
		"a panic":       func(func()) error { panic("the producer broke") },
		"a cancel call": func(cancel func()) error { cancel(); return nil },
	} {
		ctx, cancel := context.WithCancel(t.Context())
		producer := array.ReaderFromIter(half.Schema(), func(yield func(arrow.RecordBatch, error) bool) {
			half.Retain()
			yield(half, nil)
			// A round trip on the same connection lets the first half arrive.
			total(t, client, edmd.Query{})
			if err := fail(cancel); err != nil {
				yield(nil, err)
			}
		})
		func() {
			defer func() { expect(t, "a panic", recover() != nil, name == "a panic") }()
			if receipt, err := client.Put(ctx, producer, edmd.PutOptions{SessionID: "day"}); err == nil {
				t.Errorf("after %s, got the receipt %v", name, receipt)
			}
		}()
		cancel()
	}

	// Had a half been stored, its session would refuse the whole.
	day := asTable(quarterHours(96, "0.25"))
	receipt, err := client.PutTable(t.Context(), day, edmd.PutOptions{SessionID: "day"})
	check(t, err)
	expect(t, "inserted", receipt.Inserted, 96)
}

func TestValidationStoresNothing(t *testing.T) {
	client := dial(t, freshTenant(t))

	receipt, err := client.PutTable(
		t.Context(), asTable(quarterHours(2, "many")), edmd.PutOptions{ValidateOnly: true},
	)
	check(t, err)
	expect(t, "dropped", receipt.Dropped, 2)
	expect(t, "the second problem's row", receipt.Problems[1].GetRow(), 1)

	receipt, err = client.PutTable(
		t.Context(), asTable(quarterHours(2, "1")), edmd.PutOptions{ValidateOnly: true},
	)
	check(t, err)
	expect(t, "inserted", receipt.Inserted, 2)
	expect(t, "the total", total(t, client, edmd.Query{}), "0.000000")
}

func TestALostReceiptIsFetchedAgain(t *testing.T) {
	config := freshTenant(t)
	config.URL = "grpc://" + relay(t, strings.TrimPrefix(config.URL, "grpc://"), "delivery_id", 2)
	impatient := config
	impatient.Retry = noRetries
	day := asTable(quarterHours(96, "0.25"))

	_, err := dial(t, impatient).PutTable(t.Context(), day, edmd.PutOptions{})
	options := edmd.PutOptions{SessionID: expectFailure(t, err, edmd.ErrOutcomeUnknown).RetryID}
	receipt, err := dial(t, config).PutTable(t.Context(), day, options)

	check(t, err)
	expect(t, "replayed", receipt.Replayed, true)
	expect(t, "inserted", receipt.Inserted, 96)
}

func TestABrokenReadSaysSo(t *testing.T) {
	config := freshTenant(t)
	direct := dial(t, config)
	_, err := direct.PutTable(t.Context(), asTable(quarterHours(96, "0.25")), edmd.PutOptions{})
	check(t, err)
	config.URL = "grpc://" + relay(t, strings.TrimPrefix(config.URL, "grpc://"), maloID, 1)
	config.Retry = noRetries

	batches, err := dial(t, config).Get(t.Context(), edmd.Query{})
	if err == nil {
		defer batches.Close()
		expect(t, "a batch", batches.Next(), false)
		err = batches.Err()
	}

	expectFailure(t, err, edmd.ErrUnavailable)
}
