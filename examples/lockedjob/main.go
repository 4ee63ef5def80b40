// Lockedjob runs a job under a lock. Start it twice, and the second waits for the first:
//
//	go run ./examples/lockedjob & go run ./examples/lockedjob
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/guard/lock"
)

var (
	url   = flag.String("url", "http://localhost:9200", "the engine")
	index = flag.String("index", "createonce-locks", "the index of the locks")
	lease = flag.Duration("lease", 15*time.Second, "how long the lock outlives this process")
	work  = flag.Duration("work", 5*time.Second, "how long the job takes")
)

func main() {
	flag.Parse()
	err := run(context.Background())
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	client, err := elastic.NewSimpleClient(elastic.SetURL(*url))
	if err != nil {
		return err
	}
	locker, err := lock.New(ctx, client, lock.Config{Index: *index, Lease: *lease})
	if err != nil {
		return err
	}
	held, err := locker.Lock(ctx, "nightly-report")
	if err != nil {
		return err
	}
	err = job(held.Context(), held.Fence())
	return errors.Join(err, held.Unlock(ctx))
}

// job stops when the lock is lost. A real one sends fence with each write, for the receiver to check.
func job(ctx context.Context, fence int64) error {
	fmt.Println("working with fence", fence)
	select {
	case <-time.After(*work):
		fmt.Println("done")
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
