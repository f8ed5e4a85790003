package edmd

import (
	"context"
	"crypto/rand"
	"iter"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// command is a request that changes something. All other requests only read.
type command interface {
	proto.Message
	GetRequestId() string
	GetValidateOnly() bool
}

// invoke carries out one call of a stub. Under its request id, a command is safe to repeat.
func (c *Client) invoke(
	ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, send grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	attempt := func() error { return commandError(send(ctx, method, request, reply, conn, options...)) }
	write, ok := request.(command)
	if !ok || write.GetValidateOnly() || !write.ProtoReflect().IsValid() {
		return c.retry.run(ctx, attempt)
	}
	if write.GetRequestId() == "" {
		write = withField(write, "request_id", rand.Text())
		request = write
	}
	var inDoubt doubt
	err := c.retry.run(ctx, func() error { return inDoubt.note(attempt()) })
	return inDoubt.explain(err, write.GetRequestId())
}

// All yields the entries of a list, fetching each page when it is needed. It ends after an error.
//
//	edmd.All(ctx, stub.ListDeliveries, request, (*edmdv1.ListDeliveriesResponse).GetDeliveries)
func All[
	Request interface {
		proto.Message
		GetPageToken() string
	},
	Page interface{ GetNextPageToken() string },
	Entry any,
](
	ctx context.Context,
	list func(context.Context, Request, ...grpc.CallOption) (Page, error),
	first Request,
	entries func(Page) []Entry,
) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for request := first; ; {
			page, err := list(ctx, request)
			if err != nil {
				var none Entry
				yield(none, err)
				return
			}
			for _, entry := range entries(page) {
				if !yield(entry, nil) {
					return
				}
			}
			if page.GetNextPageToken() == "" {
				return
			}
			request = withField(first, "page_token", page.GetNextPageToken())
		}
	}
}

// withField changes a copy, because the caller may use its message again.
func withField[Message proto.Message](message Message, name protoreflect.Name, text string) Message {
	changed := message.ProtoReflect().New()
	proto.Merge(changed.Interface(), message)
	changed.Set(changed.Descriptor().Fields().ByName(name), protoreflect.ValueOfString(text))
	return changed.Interface().(Message)
}
