package upkeep_test

import (
	"context"
	"log"
	"log/slog"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/upkeep"
)

// Every instance of a service runs upkeep beside its writers. One of them does the work.
func ExampleRun() {
	client, err := elastic.NewSimpleClient(elastic.SetURL("http://localhost:9200"))
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		if err := upkeep.Run(ctx, client, "createonce", upkeep.Config{Logger: slog.Default()}); err != nil {
			log.Print(err)
		}
	}()
}
