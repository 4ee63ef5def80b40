package upkeep_test

import (
	"context"
	"log"
	"time"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/registry"
	"github.com/createonce/createonce/upkeep"
)

// A service keeps its registry in step with retention, and reports what else is wrong.
func Example() {
	ctx := context.Background()
	client, err := elastic.NewSimpleClient(elastic.SetURL("http://localhost:9200"))
	if err != nil {
		log.Fatal(err)
	}
	reg, err := registry.Open(ctx, client, "createonce")
	if err != nil {
		log.Fatal(err)
	}
	for range time.Tick(24 * time.Hour) {
		pruned, err := upkeep.Prune(ctx, reg, upkeep.PruneOptions{Apply: true})
		if err != nil {
			log.Print("prune: ", err)
			continue
		}
		audited, err := upkeep.Audit(ctx, reg, upkeep.AuditOptions{})
		if err != nil {
			log.Print("audit: ", err)
			continue
		}
		log.Printf("released %d claims, and found %d duplicates", pruned.Released, audited.Findings[upkeep.Duplicate])
	}
}
