package guard_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// brokenDesigns are edits that make the protocol simpler, and wrong. They exist only in an overlay.
var brokenDesigns = []struct{ design, script, file, from, to string }{
	{
		"Delete the claim on any error", "TimedOutWriteLandsLater", "protocol.go",
		"case fault.Unknown, fault.NoIndex:", `case fault.Unknown, fault.NoIndex: c.releaseOwn("")`,
	},
	{
		"Expire the claim and move it", "FirstCreatorWasOnlyPaused", "protocol.go",
		`c.holder, claim.Owner = false, ""`, `c.holder, claim.Owner, claim.Place = false, "", c.asked`,
	},
	{
		"Finish after merely reading the claim", "ClaimWasUnreplicated", "protocol.go",
		`c.holder, claim.Owner = false, ""`, `c.holder, c.own, c.ownSent = false, claim, time.Now(); return (*call).write, nil`,
	},
	{
		"Release on 429", "ThrottledWriteHasAnotherCopy", "protocol.go",
		"case fault.Throttled:", `case fault.Throttled: if c.holder { c.releaseOwn(""); return nil, err }`,
	},
	{
		"Report Created after a 409 that must be mine", "FinisherGotThe201", "protocol.go",
		"case fault.Conflict:\n\t\tc.holder = false", "case fault.Conflict: if c.sends > 1 { return c.succeed(Created, answer.Index, place) }",
	},
	{
		"Release as part of Delete", "CopyLandsAfterDelete", "update.go",
		"_, err := r.writeIfUnchanged(es.Delete, doc, nil)",
		`_, err := r.writeIfUnchanged(es.Delete, doc, nil)
		if claim, _ := g.claims.Read(r.ctx, id); claim != nil && err == nil { _ = r.deleteClaim(*claim, "") }`,
	},
	{
		"Move the claim as soon as its index is deleted", "LateWriteRecreatesTheIndex", "protocol.go",
		"gone := fmt.Errorf(", "found.age = c.guard.registry.Horizon(); gone := fmt.Errorf(",
	},
	{
		"Release at a version that the holder merely read", "FinishersWriteIsStillToCome", "release.go",
		"caller := c.retrier", "if read, _ := c.guard.claims.Read(c.ctx, c.id); read != nil { c.own = *read }; caller := c.retrier",
	},
	{
		"Test the claim's age after reading the document", "DocumentIsStoredAfterTheRead", "inspect.go",
		"then(inspection{claim,", "wall = g.world.now(); then(inspection{claim,",
	},
	{
		"Send without checking the claim's age", "CreatorSleepsPastHorizon", "call.go",
		"return errAuthorityExpired", "return nil",
	},
	{
		"Repeat a throttled write to a data stream unchecked", "ThrottledStreamWriteWasStored", "protocol.go",
		"c.retry((*call).writeIfAbsent, err)", "c.retry((*call).write, err)",
	},
}

func TestBrokenDesignsAreCaught(t *testing.T) {
	verdict := regexp.MustCompile(`seed \d+: \w+ is broken`)
	for _, broken := range brokenDesigns {
		t.Run(broken.design, func(t *testing.T) {
			source, err := os.ReadFile(broken.file)
			require.NoError(t, err)
			require.Contains(t, string(source), broken.from, "the edit no longer applies")
			require.Contains(t, scripts, broken.script)
			if os.Getenv("CREATEONCE_TEST_LONG") != "1" {
				t.Skip("set CREATEONCE_TEST_LONG=1 to compile and run the broken designs")
			}
			edited, overlay := filepath.Join(t.TempDir(), broken.file), filepath.Join(t.TempDir(), "overlay.json")
			require.NoError(t, os.WriteFile(edited, []byte(strings.Replace(string(source), broken.from, broken.to, 1)), 0o600))
			require.NoError(t, os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace":{%q:%q}}`, broken.file, edited), 0o600))
			run := func(test string) string {
				out, _ := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", overlay, "-run", test, ".").CombinedOutput()
				return string(out)
			}
			require.Regexp(t, verdict, run("TestScriptedSchedule/^"+broken.script+"$"))
			t.Logf("caught by its script; by the random search: %q", verdict.FindString(run("^TestSimulation$")))
		})
	}
}
