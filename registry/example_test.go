package registry_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/registry"
)

func ExampleInit() {
	ctx := context.Background()
	client, err := elastic.NewSimpleClient(elastic.SetURL("http://localhost:9200"))
	if err != nil {
		log.Fatal(err)
	}
	unguarded := client.Bulk()
	for _, index := range []string{"orders-1", "orders-2"} {
		unguarded.Add(elastic.NewBulkCreateRequest().Index(index).Id("order-1").Doc(`{}`))
	}
	_, err = unguarded.Do(ctx)
	if err != nil {
		log.Fatal(err)
	}

	reg, err := registry.Init(ctx, client, "createonce", registry.Spec{
		Indices:    []string{"orders-*"},
		OnConflict: func(c registry.Conflict) { fmt.Println(c.ID, "in", c.Index, "is claimed for", c.ClaimedIndex) },
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(reg.Name(), reg.Horizon())
	// Output:
	// order-1 in orders-2 is claimed for orders-1
	// createonce 15m0s
}

// Open never creates a registry, so a misspelt name cannot start a second set of IDs.
func ExampleOpen() {
	ctx := context.Background()
	client, err := elastic.NewSimpleClient(elastic.SetURL("http://localhost:9200"))
	if err != nil {
		log.Fatal(err)
	}
	_, err = registry.Open(ctx, client, "misspelt")
	fmt.Println(errors.Is(err, registry.ErrNotReady))
	// Output:
	// true
}
