package edmd

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc/status"
)

// RetryPolicy is an exponential back-off. The zero value outlasts an outage of about ten seconds.
type RetryPolicy struct {
	// MaxAttempts counts the first attempt, so 1 turns retries off. The default is 7.
	MaxAttempts int
	// FirstWait is doubled after each failure. The default is 250 ms.
	FirstWait time.Duration
	// MaxWait bounds a wait. If the server asks for a longer one, its error is returned at
	// once. The default is a minute.
	MaxWait time.Duration
}

// run calls attempt until it stops failing in a way that may pass, or the policy is used up.
func (p RetryPolicy) run(ctx context.Context, attempt func() error) error {
	maxWait := cmp.Or(p.MaxWait, time.Minute)
	backoff := cmp.Or(p.FirstWait, 250*time.Millisecond)
	for attempts := 1; ; attempts++ {
		err := attempt()
		failure, ok := errors.AsType[*Error](err)
		if !ok || !mayPass(failure.Reason) ||
			attempts >= cmp.Or(p.MaxAttempts, 7) || failure.RetryAfter > maxWait {
			return err
		}
		backoff = max(0, min(backoff, maxWait))
		// Jitter keeps clients that failed together from coming back together.
		wait := max(failure.RetryAfter, backoff-rand.N(backoff/2+1))
		select {
		case <-time.After(wait):
			backoff *= 2
		case <-ctx.Done():
			ended := status.FromContextError(ctx.Err())
			message := ended.Message() + " while waiting to retry: " + failure.Message
			return &Error{Reason: ErrAbandoned, Message: message, status: ended}
		}
	}
}

func mayPass(reason Reason) bool {
	return reason == ErrUnavailable || reason == ErrRateLimited || reason == ErrOutcomeUnknown
}
