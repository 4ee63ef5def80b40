// Consumer drains a queue into an index. It commits only what is safely stored, and dead-letters
// what never can be. Its queue is standard input, one "ID JSON" message a line:
//
//	createonce init --indices 'events-*'
//	printf 'a {"n":1}\nb oops\na {"n":1}\n' | go run ./examples/consumer
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
)

var (
	url   = flag.String("url", "http://localhost:9200", "the engine")
	name  = flag.String("registry", "createonce", "the registry")
	index = flag.String("index", "events-1", "where new documents go")
)

func main() {
	flag.Parse()
	err := consume(context.Background())
	if err != nil {
		log.Fatal(err) // the queue delivers what was not committed again
	}
}

func consume(ctx context.Context) error {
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
	err = g.Import(ctx, messages, settle)
	if errors.Is(err, guard.ErrRejected) {
		err = nil // settle has dead-lettered those
	}
	return errors.Join(err, g.Close(ctx))
}

func messages(yield func(guard.Request, error) bool) {
	queue := bufio.NewScanner(os.Stdin)
	for offset := 0; queue.Scan(); offset++ {
		id, body, _ := strings.Cut(queue.Text(), " ")
		if !yield(guard.Request{ID: id, Index: *index, Body: body, Tag: offset}, nil) {
			return
		}
	}
	err := queue.Err()
	if err != nil {
		yield(guard.Request{}, err)
	}
}

// settle sees results in the queue's order, so committing one offset commits all before it.
func settle(result guard.Result) error {
	switch {
	case errors.Is(result.Err, guard.ErrRejected):
		fmt.Printf("dead-letter %v: %v\n", result.Tag, result.Err)
	case result.Err != nil:
		return result.Err // commit nothing from here on
	default:
		fmt.Printf("%s %s in %s\n", result.ID, result.Outcome, result.Index)
	}
	fmt.Println("commit", result.Tag)
	return nil
}
