// Changestream keeps an index equal to a database table, from the table's log of changes. Changes may
// come twice or out of order: the one with the highest log position stands, and a deleted row stays deleted.
// The log is standard input, one JSON change a line:
//
//	createonce init --indices 'orders-*'
//	go run ./examples/changestream <<END
//	{"op":"upsert","key":"a","lsn":1,"row":{"state":"placed"}}
//	{"op":"delete","key":"a","lsn":3}
//	{"op":"upsert","key":"a","lsn":2,"row":{"state":"paid"}}
//	END
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
)

var (
	url   = flag.String("url", "http://localhost:9200", "the engine")
	name  = flag.String("registry", "createonce", "the registry")
	index = flag.String("index", "orders-2025.01", "where rows go; one that is in another month moves here")
	all   = flag.String("all", "orders-*", "where a deleted row may be")
)

// change is one entry of the log.
type change struct {
	Op  string          `json:"op"`
	Key string          `json:"key"`
	LSN int64           `json:"lsn"` // the position in the database's log, from 1
	Row json.RawMessage `json:"row"`
}

func main() {
	flag.Parse()
	err := follow(context.Background())
	if err != nil {
		log.Fatal(err) // start again from the last commit
	}
}

func follow(ctx context.Context) error {
	client, err := elastic.NewSimpleClient(elastic.SetURL(*url))
	if err != nil {
		return err
	}
	reg, err := registry.Open(ctx, client, *name)
	if err != nil {
		return err
	}
	g, err := guard.New(reg, guard.Config{})
	if err != nil {
		return err
	}
	err = g.Import(ctx, changes, settle)
	if errors.Is(err, guard.ErrRejected) {
		err = nil // settle has dead-lettered those
	}
	return errors.Join(err, g.Close(ctx))
}

func changes(yield func(guard.Request, error) bool) {
	stream := json.NewDecoder(os.Stdin)
	for offset := 0; ; offset++ {
		var c change
		err := stream.Decode(&c)
		if errors.Is(err, io.EOF) {
			return
		}
		if err == nil {
			err = c.check()
		}
		if err != nil {
			yield(guard.Request{}, fmt.Errorf("offset %d: %w", offset, err))
			return
		}
		if !yield(c.request(offset), nil) {
			return
		}
	}
}

// check stops at a change that is not understood. To pass over it would leave the index wrong for good.
func (c change) check() error {
	switch {
	case c.Op != "upsert" && c.Op != "delete":
		return fmt.Errorf("unknown op %q", c.Op)
	case c.LSN < 1:
		return errors.New("the change has no lsn")
	}
	return nil
}

func (c change) request(offset int) guard.Request {
	request := guard.Request{ID: c.Key, Index: *index, Version: c.LSN, VersionType: guard.VersionExternal, Tag: offset}
	if c.Op == "delete" {
		request.Index = *all
		request.Delete = true
	} else {
		request.Body = c.Row
	}
	return request
}

// settle sees results in the stream's order, so committing one offset commits all before it.
func settle(result guard.Result) error {
	switch {
	case errors.Is(result.Err, guard.ErrRejected):
		fmt.Printf("dead-letter %v: %v\n", result.Tag, result.Err)
	case result.Err != nil:
		return result.Err // commit nothing from here on
	default:
		fmt.Println(result.ID, result.Outcome) // stale is a success too: the index has a later state
	}
	fmt.Println("commit", result.Tag)
	return nil
}
