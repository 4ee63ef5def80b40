package guard_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/guard"
	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/resolver"
)

func Example() {
	ctx := context.Background()
	client, err := elastic.NewSimpleClient(elastic.SetURL("http://localhost:9200"))
	if err != nil {
		log.Fatal(err)
	}
	reg, err := registry.Init(ctx, client, "createonce", registry.Spec{Indices: []string{"orders-*"}})
	if err != nil {
		log.Fatal(err)
	}
	g, err := guard.New(reg, guard.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = g.Close(ctx) }()

	for _, index := range []string{"orders-may", "orders-june", "uncovered"} {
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

// One bad document does not hold back the others of its batch.
func ExampleGuard_CreateOrLocateAll() {
	ctx := context.Background()
	client, err := elastic.NewSimpleClient(elastic.SetURL("http://localhost:9200"))
	if err != nil {
		log.Fatal(err)
	}
	reg, err := registry.Init(ctx, client, "invoices", registry.Spec{Indices: []string{"invoices-*"}})
	if err != nil {
		log.Fatal(err)
	}
	g, err := guard.New(reg, guard.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = g.Close(ctx) }()

	results, err := g.CreateOrLocateAll(ctx, []guard.Request{
		{ID: "a", Index: "invoices-may", Body: `{"total":1}`},
		{ID: "a", Index: "invoices-june", Body: `{"total":1}`},
		{ID: "b", Index: "invoices-june", Body: `not JSON`},
	})
	for _, result := range results {
		fmt.Println(result.ID, result.Outcome)
	}
	fmt.Println("only rejections:", errors.Is(err, guard.ErrRejected))
	// Output:
	// a created
	// a located
	// b failed
	// only rejections: true
}

// Results come in the source's order, so a consumer can commit each offset as it sees it.
func ExampleGuard_Import() {
	ctx := context.Background()
	client, err := elastic.NewSimpleClient(elastic.SetURL("http://localhost:9200"))
	if err != nil {
		log.Fatal(err)
	}
	reg, err := registry.Init(ctx, client, "events", registry.Spec{Indices: []string{"events-*"}})
	if err != nil {
		log.Fatal(err)
	}
	g, err := guard.New(reg, guard.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = g.Close(ctx) }()

	source := func(yield func(guard.Request, error) bool) {
		for offset, id := range []string{"a", "b", "a"} {
			if !yield(guard.Request{ID: id, Index: "events-1", Body: `{}`, Tag: offset}, nil) {
				return
			}
		}
	}
	err = g.Import(ctx, source, func(result guard.Result) error {
		if result.Err != nil {
			return result.Err
		}
		fmt.Println(result.ID, result.Outcome, "at offset", result.Tag)
		return nil
	})
	if err != nil {
		fmt.Println("stop:", err)
	}
	// Output:
	// a created at offset 0
	// b created at offset 1
	// a located at offset 2
}

// Update needs only the ID, and calls the function again if another write comes between.
func ExampleGuard_Update() {
	ctx := context.Background()
	client, err := elastic.NewSimpleClient(elastic.SetURL("http://localhost:9200"))
	if err != nil {
		log.Fatal(err)
	}
	reg, err := registry.Init(ctx, client, "pages", registry.Spec{Indices: []string{"pages-*"}})
	if err != nil {
		log.Fatal(err)
	}
	g, err := guard.New(reg, guard.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = g.Close(ctx) }()

	type page struct {
		Visits int `json:"visits"`
	}
	_, err = g.CreateOrLocate(ctx, guard.Request{ID: "home", Index: "pages-may", Body: page{}})
	if err != nil {
		fmt.Println("stop:", err)
		return
	}
	doc, err := g.Update(ctx, "home", func(stored resolver.Document) (any, error) {
		var p page
		err := json.Unmarshal(stored.Source, &p)
		p.Visits++
		return p, err
	})
	fmt.Println(doc.Index, string(doc.Source), err)
	// Output:
	// pages-may {"visits":1} <nil>
}

// With external versions, changes may arrive in any order. A late write does not undo a delete.
func ExampleRequest_versions() {
	ctx := context.Background()
	client, err := elastic.NewSimpleClient(elastic.SetURL("http://localhost:9200"))
	if err != nil {
		log.Fatal(err)
	}
	reg, err := registry.Init(ctx, client, "rows", registry.Spec{Indices: []string{"rows-*"}})
	if err != nil {
		log.Fatal(err)
	}
	g, err := guard.New(reg, guard.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = g.Close(ctx) }()

	for _, change := range []guard.Request{
		{Index: "rows-2025.05", Version: 1, Body: `{"state":"placed"}`},
		{Index: "rows-*", Version: 3, Delete: true},
		{Index: "rows-2025.06", Version: 2, Body: `{"state":"paid"}`},
	} {
		change.ID = "row-1"
		change.VersionType = guard.VersionExternal
		result, err := g.CreateOrLocate(ctx, change)
		fmt.Println(change.Version, result.Outcome, err)
	}
	// Output:
	// 1 created <nil>
	// 3 deleted <nil>
	// 2 stale <nil>
}

// MovesNever keeps one tenant's replace away from another tenant's document.
func Example_tenants() {
	ctx := context.Background()
	client, err := elastic.NewSimpleClient(elastic.SetURL("http://localhost:9200"))
	if err != nil {
		log.Fatal(err)
	}
	reg, err := registry.Init(ctx, client, "tenants", registry.Spec{Indices: []string{"tenants-*"}, Moves: registry.MovesNever})
	if err != nil {
		log.Fatal(err)
	}
	g, err := guard.New(reg, guard.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = g.Close(ctx) }()

	for _, index := range []string{"tenants-a", "tenants-b"} {
		result, err := g.CreateOrLocate(ctx, guard.Request{ID: "settings", Index: index, Body: map[string]string{"of": index}, Replace: true})
		fmt.Println(index, result.Outcome, errors.Is(err, guard.ErrMoveRefused))
	}
	// Output:
	// tenants-a created false
	// tenants-b failed true
}
