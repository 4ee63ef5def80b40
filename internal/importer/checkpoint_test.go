package importer

import (
	"fmt"
	"hash/crc32"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// The checkpoint is spelled out, so that it must stay readable whatever the code that writes it becomes.
func TestCheckpointOfFormat2Resumes(t *testing.T) {
	const format2 = `{"createonce_checkpoint":2,"inputs":[{"path":%q,"bytes":%d,"modified_ns":%d}],
		"settings":{"registry":%q,"--on-duplicate":"skip","--rejects":%q,"--index":"x-1","--id-field":"id","--format":"auto","--quoting":"auto"},
		"counts":{"read":2,"created":1,"rejected":1},"checksum":%d,"results_bytes":0,
		"rejects":[{"number":2,"format":"csv","header":"id,t\n","bytes":8}]}`
	j := newJob(t, byID("x-1"))
	j.Files = []string{j.write(j.path("in"), "id,t\na,1\n,2\nb,3\n,4\n")}
	j.Rejects = j.path("rejects")
	j.write(j.Rejects+".2", "id,t\n,2\n")
	input, err := os.Stat(j.Files[0])
	require.NoError(t, err)
	reg, err := j.Connect(t.Context())
	require.NoError(t, err)
	finished := "a,1" + ",2" // the two records, without their line ends
	checksum := crc32.Checksum([]byte(finished), crc32.MakeTable(crc32.Castagnoli))
	text := fmt.Sprintf(format2, j.Files[0], input.Size(), input.ModTime().UnixNano(), reg.Alias(), j.Rejects, checksum)
	j.Checkpoint = j.write(j.path("checkpoint"), text)

	summary, err := j.run(t.Context())
	require.NoError(t, err)
	require.Contains(t, j.said(), "resuming after 2 records")
	require.Equal(t, Counts{Read: 4, Created: 2, Rejected: 2}, summary.Counts)
	require.Equal(t, "id,t\n,2\n,4\n", j.read(j.Rejects+".2"))
}

func TestNewerCheckpointIsRefusedAndKept(t *testing.T) {
	const newer = `{"createonce_checkpoint":3,"inputs":"changed"}`
	j := newJob(t, byID("x-1"))
	j.Checkpoint = j.write(j.path("checkpoint"), newer)
	_, err := j.try("id,t\na,1\n")
	require.ErrorContains(t, err, "has format 3")
	require.JSONEq(t, newer, j.read(j.Checkpoint))
}
