package registry_test

import (
	"context"
	"fmt"
	"log"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/internal/testing/memengine"
	"github.com/createonce/createonce/registry"
)

func ExampleInit() {
	ctx, client := context.Background(), memengine.New().Client() // in a program, elastic.NewSimpleClient
	unguarded := client.Bulk()
	for _, index := range []string{"orders-1", "orders-2"} {
		unguarded.Add(elastic.NewBulkCreateRequest().Index(index).Id("order-1").Doc(`{}`))
	}
	if _, err := unguarded.Do(ctx); err != nil {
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
