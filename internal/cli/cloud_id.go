package cli

import (
	"cmp"
	"encoding/base64"
	"errors"
	"strings"
)

// cloudURL returns the engine's URL in an Elastic Cloud ID. That is an optional NAME: and then, in base64,
// DOMAIN$ENGINE$KIBANA, where the domain and the engine may each have a port.
func cloudURL(id string) (string, error) {
	encoded := strings.TrimSpace(id[strings.LastIndex(id, ":")+1:])
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	parts := strings.Split(string(decoded), "$")
	if err != nil || len(parts) < 2 || parts[0] == "" || parts[1] == "" || strings.ContainsAny(parts[0]+parts[1], "/@?# ") {
		return "", errors.New("--cloud-id must be the deployment's Cloud ID, as Elastic Cloud shows it: NAME:BASE64")
	}
	domain, domainPort, _ := strings.Cut(parts[0], ":")
	engine, enginePort, _ := strings.Cut(parts[1], ":")
	return "https://" + engine + "." + domain + ":" + cmp.Or(enginePort, domainPort, "443"), nil
}
