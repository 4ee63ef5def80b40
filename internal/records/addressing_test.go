package records

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/createonce/createonce/internal/address"
)

func addressAll(t *testing.T, text string, rule address.IDRule) (records []*Record, err error) {
	index, err := address.ParseTemplate("d", "")
	require.NoError(t, err)
	addressing := Addressing{ID: rule, Index: index}
	reader, err := NewReader(strings.NewReader(text), Options{Columns: addressing.Fields()})
	require.NoError(t, err)
	for record, err := range addressing.Records(reader) {
		if err != nil {
			return records, err
		}
		records = append(records, record)
	}
	return records, nil
}

func TestFlagsAreBlamedOnlyIfTheyFitNoRecord(t *testing.T) {
	records, err := addressAll(t, "{}\n{\"id\":1}", address.IDRule{Fields: []string{"id"}})
	require.NoError(t, err)
	require.ErrorIs(t, records[0].Err, address.ErrNoField)
	require.Equal(t, "1", records[1].ID)

	records, err = addressAll(t, `{"a":1,"b":2}`, address.IDRule{HashFields: []string{"a", "typo"}})
	require.ErrorContains(t, err, `"typo"; the record at line 1 has: a, b`)
	require.Empty(t, records)

	_, err = addressAll(t, `{"data":[{"id":1}]}`, address.IDRule{Fields: []string{"id"}})
	require.ErrorContains(t, err, "--records-at")
	_, err = addressAll(t, `{"a":1}`, address.IDRule{})
	require.ErrorContains(t, err, "--id-field")
}

func TestOwnIDLeavesTheBody(t *testing.T) {
	records, err := addressAll(t, `{"_id":{"$oid":"5f"},"n":1.0}`, address.IDRule{Fields: []string{"_id.$oid"}})
	require.NoError(t, err)
	require.Equal(t, []string{"5f", `{"n":1.0}`}, []string{records[0].ID, records[0].Source})
}
