// Quickstart races creators of one ID at two indices, without the guard and then with it.
// It starts a throwaway engine, unless -url names one. It deletes the indices that it makes.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"log"
	"strings"

	"github.com/olivere/elastic/v7"
	"golang.org/x/sync/errgroup"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
)

const creators = 4

var (
	url   = flag.String("url", "", "the engine; the default is to start one")
	order = map[string]int{"total": 99}
)

func main() {
	flag.Parse()
	err := run(context.Background())
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	if *url == "" {
		started, stop, err := startEngine(ctx)
		if err != nil {
			return err
		}
		defer stop()
		*url = started
	}
	client, err := elastic.NewSimpleClient(elastic.SetURL(*url))
	if err != nil {
		return err
	}

	demo := "demo" + strings.ToLower(rand.Text()[:4])
	indices := []string{demo + "-monday", demo + "-tuesday"}
	defer func() { _, _ = client.DeleteIndex(indices[0], indices[1], demo).Do(ctx) }()

	fmt.Println("\nWithout the guard, creators of order-1 race at two indices:")
	err = race(ctx, client, indices, "order-1", func(index string) (string, error) {
		reply, err := client.Bulk().Add(elastic.NewBulkCreateRequest().Index(index).Id("order-1").Doc(order)).Do(ctx)
		if err != nil || len(reply.Succeeded()) == 0 {
			return "refused", err
		}
		return "created in " + index, nil
	})
	if err != nil {
		return err
	}

	reg, err := registry.Init(ctx, client, demo, registry.Spec{Indices: []string{demo + "-*"}})
	if err != nil {
		return err
	}
	g, err := guard.New(reg, guard.Config{})
	if err != nil {
		return err
	}

	fmt.Println("\nWith the guard, creators of order-2 race at the same two:")
	err = race(ctx, client, indices, "order-2", func(index string) (string, error) {
		result, err := g.CreateOrLocate(ctx, guard.Request{ID: "order-2", Index: index, Body: order})
		return fmt.Sprintf("%s in %s", result.Outcome, result.Index), err
	})
	return errors.Join(err, g.Close(ctx))
}

// race runs the creators at once, and then asks the engine how many copies it holds.
func race(ctx context.Context, client *elastic.Client, indices []string, id string, create func(index string) (string, error)) error {
	var (
		group    errgroup.Group
		outcomes [creators]string
	)
	for i := range creators {
		group.Go(func() (err error) {
			outcomes[i], err = create(indices[i%len(indices)])
			return err
		})
	}
	err := group.Wait()
	if err != nil {
		return err
	}
	for i, outcome := range outcomes {
		fmt.Printf("  creator %d aims at %-17s %s\n", i+1, indices[i%len(indices)]+":", outcome)
	}
	_, err = client.Refresh(indices...).Do(ctx)
	if err != nil {
		return err
	}
	found, err := client.Search(indices...).Query(elastic.NewIdsQuery().Ids(id)).Do(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("  copies of %s: %d\n", id, found.TotalHits())
	return nil
}
