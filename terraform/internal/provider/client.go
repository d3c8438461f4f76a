package provider

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/hashicorp/terraform-plugin-log/tflog"
)

// The messages are described in src/terraform/protocol.ts.
type request struct {
	ID       int             `json:"id"`
	Method   string          `json:"method"`
	Prior    any             `json:"prior,omitempty"`
	Planned  any             `json:"planned,omitempty"`
	Private  json.RawMessage `json:"private,omitempty"`
	ImportID string          `json:"importId,omitempty"`
}

type reply struct {
	ID          int
	Log         *string
	Attributes  map[string]any
	Private     json.RawMessage
	Gone        bool
	Diagnostics []struct{ Severity, Summary, Detail, Attribute string }
}

type client struct {
	mutex   sync.Mutex
	encoder *json.Encoder
	lastID  int
	calls   sync.Map
	// The channel closes once the process has ended, and ending then says why.
	ended  chan struct{}
	ending string
}

func newClient(encoder *json.Encoder, decoder *json.Decoder, stop func(readErr error) string) *client {
	c := &client{encoder: encoder, ended: make(chan struct{})}
	go func() {
		for {
			var next reply
			if err := decoder.Decode(&next); err != nil {
				c.ending = stop(err)
				close(c.ended)
				return
			}
			if replies, ok := c.calls.Load(next.ID); ok {
				replies.(chan reply) <- next
			}
		}
	}()
	return c
}

func (c *client) send(message request) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	// A write fails only if the process has ended, which the reader reports with its cause.
	_ = c.encoder.Encode(message)
}

// call waits for the reply even after Ctrl-C, because that reply holds the state of the interrupted pool.
func (c *client) call(ctx context.Context, message request) (reply, error) {
	c.mutex.Lock()
	c.lastID++
	message.ID = c.lastID
	c.mutex.Unlock()
	replies := make(chan reply)
	c.calls.Store(message.ID, replies)
	c.send(message)
	for cancelled := ctx.Done(); ; {
		select {
		case <-cancelled:
			cancelled = nil
			c.send(request{ID: message.ID, Method: "cancel"})
		case <-c.ended:
			return reply{}, errors.New(c.ending)
		case next := <-replies:
			if next.Log == nil {
				c.calls.Delete(message.ID)
				return next, nil
			}
			tflog.Info(ctx, *next.Log)
		}
	}
}
