package resolver_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

func Example() {
	ctx := context.Background()
	client, err := elastic.NewSimpleClient(elastic.SetURL("http://localhost:9200"))
	if err != nil {
		log.Fatal(err)
	}
	order := elastic.NewBulkCreateRequest().Index("orders-may").Id("order-1").Doc(`{"total":99}`)
	_, err = client.Bulk().Add(order).Do(ctx)
	if err != nil {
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

// A missing ID is an answer, so it does not make the whole call fail.
func ExampleResolver_LocateAll() {
	ctx := context.Background()
	client, err := elastic.NewSimpleClient(elastic.SetURL("http://localhost:9200"))
	if err != nil {
		log.Fatal(err)
	}
	invoice := elastic.NewBulkCreateRequest().Index("invoices-may").Id("a").Doc(`{}`)
	_, err = client.Bulk().Add(invoice).Do(ctx)
	if err != nil {
		log.Fatal(err)
	}
	reg, err := registry.Init(ctx, client, "invoices", registry.Spec{Indices: []string{"invoices-*"}})
	if err != nil {
		log.Fatal(err)
	}

	results, err := resolver.New(reg).LocateAll(ctx, []string{"a", "b"})
	if err != nil {
		log.Fatal(err)
	}
	for _, result := range results {
		if result.Err != nil {
			fmt.Println(result.ID, "is not stored")
			continue
		}
		fmt.Println(result.ID, "is in", result.Index)
	}
	// Output:
	// a is in invoices-may
	// b is not stored
}
