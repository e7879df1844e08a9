package storev1_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// scope is a file or a message.
type scope interface {
	Enums() protoreflect.EnumDescriptors
	Messages() protoreflect.MessageDescriptors
}

// declared returns a line for each field and each value of an enum, with all that its bytes depend on.
func declared(in scope, prefix string) (lines []string) {
	for i := range in.Enums().Len() {
		enum := in.Enums().Get(i)
		for j := range enum.Values().Len() {
			value := enum.Values().Get(j)
			lines = append(lines, fmt.Sprintf("%s%s.%s = %d", prefix, enum.Name(), value.Name(), value.Number()))
		}
	}
	for i := range in.Messages().Len() {
		message := in.Messages().Get(i)
		inner := prefix + string(message.Name()) + "."
		for j := range message.Fields().Len() {
			field := message.Fields().Get(j)
			lines = append(lines, fmt.Sprintf("%s%s = %d %s", inner, field.Name(), field.Number(), typeOf(field)))
		}
		lines = append(lines, declared(message, inner)...)
	}
	return lines
}

func typeOf(field protoreflect.FieldDescriptor) string {
	name := field.Kind().String()
	switch {
	case field.Message() != nil:
		name = string(field.Message().Name())
	case field.Enum() != nil:
		name = string(field.Enum().Name())
	}
	switch {
	case field.Cardinality() == protoreflect.Repeated:
		return "repeated " + name
	case field.HasOptionalKeyword():
		return "optional " + name
	}
	return name
}

// A line of testdata/fields.txt never changes or goes. Unlike golden bytes, the list cannot miss a field, and shows
// two flags that have changed places.
func TestEveryFieldIsPinned(t *testing.T) {
	data, err := os.ReadFile("testdata/fields.txt")
	if err != nil {
		t.Fatal(err)
	}
	pinned := strings.Split(strings.TrimSpace(string(data)), "\n")
	var now []string
	protoregistry.GlobalFiles.RangeFilesByPackage("vertigo.store.v1", func(file protoreflect.FileDescriptor) bool {
		now = append(now, declared(file, "")...)
		return true
	})
	for _, line := range pinned {
		if !slices.Contains(now, line) {
			t.Errorf("stores hold what has changed or gone: %s", line)
		}
	}
	for _, line := range now {
		if !slices.Contains(pinned, line) {
			t.Errorf("add to testdata/fields.txt: %s", line)
		}
	}
}
