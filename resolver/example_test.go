package resolver_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/internal/testing/memengine"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

func Example() {
	ctx, client := context.Background(), memengine.New().Client() // in a program, elastic.NewSimpleClient
	if _, err := client.Bulk().Add(elastic.NewBulkCreateRequest().Index("orders-may").Id("order-1").Doc(`{"total":99}`)).Do(ctx); err != nil {
		log.Fatal(err)
	}
	reg, err := registry.Init(ctx, client, "createonce", registry.Spec{Indices: []string{"orders-*"}})
	if err != nil {
		log.Fatal(err)
	}

	r := resolver.New(reg)
	doc, err := r.Get(ctx, "order-1")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(doc.Index, string(doc.Source))

	_, err = r.Locate(ctx, "order-2")
	fmt.Println(errors.Is(err, resolver.ErrNotFound))
	// Output:
	// orders-may {"total":99}
	// true
}
