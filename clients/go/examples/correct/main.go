// Delivers a day of readings, corrects one, and reads the day as it was and as it is.
//
// Start `edmd serve`, then run: go run ./examples/correct DATA_DIR
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/protobuf/types/known/timestamppb"

	edmd "edmd/clients/go"
	"edmd/clients/go/edmdv1"
)

const (
	maloID      = "41373559241"
	obisCode    = "1-0:1.29.0"
	quarterHour = 15 * time.Minute
)

var midnight = time.Date(2025, time.June, 30, 22, 0, 0, 0, time.UTC)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: correct DATA_DIR")
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, dataDir string) error {
	config, err := edmd.ReadDataDir(dataDir)
	if err != nil {
		return err
	}
	client, err := edmd.Dial(ctx, config)
	if err != nil {
		return err
	}
	defer client.Close()

	day := quarterHours(96, "0.25")
	defer day.Release()
	receipt, err := client.PutTable(ctx, day, edmd.PutOptions{})
	if err != nil {
		return err
	}
	fmt.Println("delivered", receipt.Received, "intervals")

	readings := edmdv1.NewReadingServiceClient(client.Conn())
	_, err = readings.CorrectReadings(ctx, &edmdv1.CorrectReadingsRequest{
		MaloId: maloID,
		Corrections: []*edmdv1.Correction{{
			ObisCode:     new(obisCode),
			DtmFrom:      timestamppb.New(midnight),
			DtmTo:        timestamppb.New(midnight.Add(quarterHour)),
			OriginalKwh:  "0.25",
			CorrectedKwh: "0.35",
			Reason:       "The meter was read again.",
		}},
	})
	if err != nil {
		return err
	}

	if err := printTotal(ctx, client, "before", receipt.RecordedAt.AsTime()); err != nil {
		return err
	}
	return printTotal(ctx, client, "now", time.Time{})
}

func quarterHours(count int, kwh string) arrow.Table {
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "malo_id", Type: arrow.BinaryTypes.String},
		{Name: "obis_code", Type: arrow.BinaryTypes.String},
		{Name: "dtm_from", Type: arrow.FixedWidthTypes.Timestamp_us},
		{Name: "dtm_to", Type: arrow.FixedWidthTypes.Timestamp_us},
		{Name: "value", Type: arrow.BinaryTypes.String},
	}, nil)
	rows := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	defer rows.Release()
	for slot := range count {
		start := midnight.Add(time.Duration(slot) * quarterHour)
		rows.Field(0).(*array.StringBuilder).Append(maloID)
		rows.Field(1).(*array.StringBuilder).Append(obisCode)
		rows.Field(2).(*array.TimestampBuilder).AppendTime(start)
		rows.Field(3).(*array.TimestampBuilder).AppendTime(start.Add(quarterHour))
		rows.Field(4).(*array.StringBuilder).Append(kwh)
	}
	batch := rows.NewRecordBatch()
	defer batch.Release()
	return array.NewTableFromRecords(schema, []arrow.RecordBatch{batch})
}

func printTotal(ctx context.Context, client *edmd.Client, label string, asOf time.Time) error {
	batches, err := client.Get(ctx, edmd.Query{
		MaloIDs:   []string{maloID},
		From:      midnight,
		To:        midnight.Add(96 * quarterHour),
		AsOf:      asOf,
		Registers: "import",
		Columns:   []string{"value"},
	})
	if err != nil {
		return err
	}
	defer batches.Close()
	var total decimal128.Num
	for batches.Next() {
		for _, value := range batches.RecordBatch().Column(0).(*array.Decimal128).Values() {
			total = total.Add(value)
		}
	}
	if err := batches.Err(); err != nil {
		return err
	}
	fmt.Printf("%s: %s kWh\n", label, total.ToString(6))
	return nil
}
