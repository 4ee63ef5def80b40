package lock_test

import (
	"context"
	"fmt"
	"log"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/guard/lock"
)

func Example() {
	ctx := context.Background()
	client, err := elastic.NewSimpleClient(elastic.SetURL("http://localhost:9200"))
	if err != nil {
		log.Fatal(err)
	}
	locker, err := lock.New(ctx, client, lock.Config{})
	if err != nil {
		log.Fatal(err)
	}
	held, err := locker.Lock(ctx, "nightly-report")
	if err != nil {
		log.Fatal(err)
	}
	// Work under held.Context(), and send held.Fence() with each write.

	_, err = locker.TryLock(ctx, "nightly-report")
	fmt.Println(err)
	fmt.Println(held.Unlock(ctx))
	// Output:
	// the lock is held: "nightly-report"
	// <nil>
}
