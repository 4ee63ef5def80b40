package guard_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/internal/testing/memengine"
	"github.com/createonce/createonce/registry"
)

func Example() {
	ctx, client := context.Background(), memengine.New().Client() // in a program, elastic.NewSimpleClient
	reg, err := registry.Init(ctx, client, "createonce", registry.Spec{Indices: []string{"orders-*"}})
	if err != nil {
		log.Fatal(err)
	}
	g, err := guard.New(reg, guard.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = g.Close(ctx) }()

	for _, index := range []string{"orders-may", "orders-june", "invoices"} {
		result, err := g.CreateOrLocate(ctx, guard.Request{ID: "order-1", Index: index, Body: `{"total":99}`})
		switch {
		case err == nil:
			fmt.Println(result.Outcome, "in", result.Index)
		case errors.Is(err, guard.ErrRejected):
			fmt.Println("dead-letter it")
		case errors.Is(err, guard.ErrTemporary):
			fmt.Println("try again")
		default:
			fmt.Println("stop:", err)
		}
	}
	// Output:
	// created in orders-may
	// located in orders-may
	// dead-letter it
}
