package memengine

import (
	"fmt"

	"github.com/createonce/createonce/internal/es"
)

// stats gives each index's one shard, with its documents and its checkpoint.
func (e *Engine) stats(expression string) Reply {
	return ok(`{"indices":{` + list(e.matching(expression), func(in *index) string {
		count := 0
		for _, doc := range in.docs {
			if doc.exists() {
				count++
			}
		}
		return fmt.Sprintf(`%s:{"shards":{"0":[{"routing":{"primary":true},"docs":{"count":%d},"seq_no":{"global_checkpoint":%d}}]}}`,
			es.Quote(in.name), count, in.nextSeq-1)
	}) + `}}`)
}
