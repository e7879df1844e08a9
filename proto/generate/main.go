// Generate compiles the .proto files of one folder to Go, in that folder. It needs no protoc, and is a
// module of its own so that the compiler stays out of the library's dependencies. Further arguments
// are options of protoc-gen-go.
package main

import (
	"context"
	"errors"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/bufbuild/protocompile"
	gengo "google.golang.org/protobuf/cmd/protoc-gen-go/internal_gengo"
	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/pluginpb"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: generate FOLDER [OPTION=VALUE...]")
	}
	if err := generate(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func generate(folder string, options []string) error {
	// Names include the folder's, because they must be unique among all the schemas that a program links.
	root := filepath.Dir(folder)
	names, err := fs.Glob(os.DirFS(root), filepath.Base(folder)+"/*.proto")
	if err != nil {
		return err
	}
	compiler := protocompile.Compiler{
		Resolver:       &protocompile.SourceResolver{ImportPaths: []string{root}},
		SourceInfoMode: protocompile.SourceInfoStandard,
	}
	files, err := compiler.Compile(context.Background(), names...)
	if err != nil {
		return err
	}
	parameter := strings.Join(append(options, "paths=source_relative"), ",")
	request := &pluginpb.CodeGeneratorRequest{FileToGenerate: names, Parameter: &parameter}
	for _, file := range files {
		request.ProtoFile = append(request.ProtoFile, protodesc.ToFileDescriptorProto(file))
	}
	plugin, err := protogen.Options{}.New(request)
	if err != nil {
		return err
	}
	for _, file := range plugin.Files {
		gengo.GenerateFile(plugin, file)
	}
	response := plugin.Response()
	if response.Error != nil {
		return errors.New(response.GetError())
	}
	for _, file := range response.GetFile() {
		err = errors.Join(err, os.WriteFile(filepath.Join(root, file.GetName()), []byte(file.GetContent()), 0o644))
	}
	return err
}
