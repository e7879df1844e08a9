package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// maxWholeDigits is the length up to which a number such as 1e3 is written out, which is enough for any integer type.
const maxWholeDigits = 21

var (
	// ambiguous matches the numbers that YAML 1.1 reads in base 8 and YAML 1.2 in base 10, if the two differ.
	ambiguous = regexp.MustCompile(`^[-+]?0+[1-7][0-7]+$`)
	decimal   = regexp.MustCompile(`^([-+]?)0*([0-9]*)(?:\.([0-9]*))?(?:[eE]([-+]?[0-9]+))?$`)
)

// scalarOf keeps the digits of a number, which the YAML decoder would round, and the text of a date.
func scalarOf(node *yaml.Node) (*value, error) {
	v := &value{line: node.Line}
	if tag := node.ShortTag(); tag == "!!str" || tag == "!!timestamp" {
		v.literal = quote(node.Value)
		return v, nil
	}
	var decoded any
	if err := node.Decode(&decoded); err != nil {
		return nil, fmt.Errorf("%.300q", errorPrefix.ReplaceAllString(err.Error(), ""))
	}
	switch decoded := decoded.(type) {
	case string:
		if !utf8.ValidString(decoded) {
			return nil, errors.New("binary data must be UTF-8 text; without !!binary, base64 decodes into a []byte")
		}
	case int, int64, uint64, float64:
		if f, ok := decoded.(float64); ok && (math.IsInf(f, 0) || math.IsNaN(f)) {
			return nil, fmt.Errorf("%s is not a number that a configuration can hold", node.Value)
		}
		digits := strings.ReplaceAll(node.Value, "_", "")
		if ambiguous.MatchString(digits) {
			v.literal, v.integer, v.octal = quote(node.Value), fmt.Sprint(decoded), true
			return v, nil
		}
		if parts := decimal.FindStringSubmatch(digits); parts != nil {
			v.literal = strings.TrimPrefix(parts[1], "+") + decimalLiteral(parts[2], parts[3], parts[4])
			if v.literal == "-0" { // which an unsigned field would refuse
				v.literal = "0"
			}
			return v, nil
		}
	}
	literal, err := json.Marshal(decoded)
	v.literal = string(literal)
	return v, err
}

// decimalLiteral writes a number as JSON. A whole one, such as 1e3 or 2.0, becomes an integer, to fit an int.
func decimalLiteral(whole, fraction, exponent string) string {
	significant := strings.TrimRight(whole+fraction, "0")
	if significant == "" {
		return "0"
	}
	if shift, err := strconv.ParseInt(cmp.Or(exponent, "0"), 10, 16); err == nil {
		zeros := len(whole) + int(shift) - len(significant)
		if significant = strings.TrimLeft(significant, "0"); zeros >= 0 && len(significant)+zeros <= maxWholeDigits {
			return significant + strings.Repeat("0", zeros)
		}
	}
	literal := cmp.Or(whole, "0")
	if fraction != "" {
		literal += "." + fraction
	}
	if exponent != "" {
		literal += "e" + exponent
	}
	return literal
}
