package edmd_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	edmd "edmd/clients/go"
	"edmd/clients/go/edmdv1"
)

func TestPushCorrectAndReadBack(t *testing.T) {
	config := freshTenant(t)
	config.GRPCAddress = ""
	client := dial(t, config)
	readings := edmdv1.NewReadingServiceClient(client.Conn())

	pushed := putMonday(t, client)
	request := correction("0.25", "0.350001")
	corrected, err := readings.CorrectReadings(t.Context(), request)
	check(t, err)

	expect(t, "inserted", pushed.Inserted, 96)
	expect(t, "superseded", corrected.Receipt.Superseded, 1)
	expect(t, "the total", total(t, client, edmd.Query{}), "24.100001")
	before := edmd.Query{AsOf: pushed.RecordedAt.AsTime()}
	expect(t, "the total before", total(t, client, before), "24.000000")

	// The same message gets a new request id, and so meets the corrected value.
	_, err = readings.CorrectReadings(t.Context(), request)
	expectFailure(t, err, edmd.ErrStaleValue)
	expect(t, "the status code", status.Code(err), codes.Aborted)
}

func TestAListIsFollowedAcrossPages(t *testing.T) {
	client := dial(t, freshTenant(t))
	var stored, listed []string
	for range 5 {
		stored = slices.Insert(stored, 0, putMonday(t, client).DeliveryId)
	}
	list := edmdv1.NewDeliveryServiceClient(client.Conn()).ListDeliveries
	entries := (*edmdv1.ListDeliveriesResponse).GetDeliveries
	request := &edmdv1.ListDeliveriesRequest{PageSize: 2}

	for range edmd.All(t.Context(), list, request, entries) {
		break
	}
	for delivery, err := range edmd.All(t.Context(), list, request, entries) {
		check(t, err)
		listed = append(listed, delivery.DeliveryId)
	}
	if !slices.Equal(listed, stored) {
		t.Fatalf("listed %v, want %v", listed, stored)
	}

	request.PageToken = "made up"
	var failure error
	for _, failure = range edmd.All(t.Context(), list, request, entries) {
	}
	expectFailure(t, failure, edmd.ErrInvalidInput)
}

func TestALostAnswerIsFetchedAgain(t *testing.T) {
	config := freshTenant(t)
	putMonday(t, dial(t, config))
	// Only an answer names the rule that a negative value breaks.
	config.GRPCAddress = relay(t, config.GRPCAddress, "V03", 2)
	impatient := config
	impatient.Retry = noRetries
	request := correction("0.25", "-1")

	_, err := edmdv1.NewReadingServiceClient(dial(t, impatient).Conn()).
		CorrectReadings(t.Context(), request)
	request.RequestId = expectFailure(t, err, edmd.ErrOutcomeUnknown).RetryID
	client := dial(t, config)
	_, err = edmdv1.NewReadingServiceClient(client.Conn()).CorrectReadings(t.Context(), request)

	// Carried out a second time, the request would have been stale.
	check(t, err)
	expect(t, "the total", total(t, client, edmd.Query{}), "22.750000")
}

func TestRefusalsAreTyped(t *testing.T) {
	config := freshTenant(t)
	readings := edmdv1.NewReadingServiceClient(dial(t, config).Conn())

	_, err := readings.CorrectReadings(t.Context(), correction("", "1"))
	expectFailure(t, err, edmd.ErrNotFound)
	_, err = readings.CorrectReadings(t.Context(), nil)
	expectFailure(t, err, edmd.ErrInvalidInput)

	ctx, cancel := context.WithDeadline(t.Context(), monday)
	defer cancel()
	_, err = readings.GetLatestReading(ctx, &edmdv1.GetLatestReadingRequest{MaloId: maloID})
	expectFailure(t, err, edmd.ErrAbandoned)
	expect(t, "a passed deadline", errors.Is(err, context.DeadlineExceeded), true)

	config.Token = "wrong"
	stranger := dial(t, config)
	_, err = edmdv1.NewReadingServiceClient(stranger.Conn()).
		CorrectReadings(t.Context(), correction("", "1"))
	expectFailure(t, err, edmd.ErrUnauthenticated)
	_, err = stranger.PutTable(t.Context(), asTable(quarterHours(40_000, "1")), edmd.PutOptions{})
	expectFailure(t, err, edmd.ErrUnauthenticated)
}

func TestBadSettingsAreRefused(t *testing.T) {
	for _, config := range []edmd.Config{
		{URL: "127.0.0.1:1"},
		{URL: "http://127.0.0.1:1"},
		{URL: "grpc://127.0.0.1"},
		{URL: "grpc://127.0.0.1:1", Token: "two\nlines"},
	} {
		_, err := edmd.Dial(t.Context(), config)
		expectFailure(t, err, edmd.ErrInvalidInput)
	}
}

func TestOnlyATrustedCertificateIsAccepted(t *testing.T) {
	config := guardedServer(t)
	config.TLS, config.Retry = nil, noRetries

	_, err := dial(t, config).Get(t.Context(), edmd.Query{})

	expectFailure(t, err, edmd.ErrUnavailable)
}

func TestARateLimitIsWaitedOutOverTLS(t *testing.T) {
	config := guardedServer(t)
	// With next to no back-off of its own, the client can succeed only by heeding the server.
	config.Retry = edmd.RetryPolicy{MaxAttempts: 3, FirstWait: time.Millisecond}
	client := dial(t, config)
	deliveries := edmdv1.NewDeliveryServiceClient(client.Conn())

	for range 2 {
		_, err := deliveries.ListDeliveries(t.Context(), &edmdv1.ListDeliveriesRequest{})
		check(t, err)
	}
	expect(t, "inserted", putMonday(t, client).Inserted, 96)
}
