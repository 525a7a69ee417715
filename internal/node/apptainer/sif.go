package apptainer

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"os"
	"path"
	"syscall"
)

// sifHeader begins an image file. Its descriptors list the file's parts.
type sifHeader struct {
	_           [32]byte
	Magic       [10]byte
	_           [46]byte
	Descriptors int64
	Offset      int64
}

type sifDescriptor struct {
	_            [17]byte
	Offset, Size int64
	_            [40]byte
	Name         [128]byte
	_            [384]byte
}

// Bounds on what is read of an image, far above what tools write.
const (
	maxDescriptors = 1000
	maxImageConfig = 4 << 20
)

// WorkingDir returns the WORKDIR of the Docker image from which an image file was
// made, or "" if it has none. Apptainer keeps it, and does not apply it.
func WorkingDir(image string) string {
	f, err := os.OpenFile(image, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "" // Running the image will say what is wrong with it.
	}
	defer func() { _ = f.Close() }()
	var header sifHeader
	if binary.Read(f, binary.LittleEndian, &header) != nil || string(header.Magic[:]) != "SIF_MAGIC\x00" || header.Offset < 0 {
		return ""
	}
	descriptors := io.NewSectionReader(f, header.Offset, maxDescriptors*int64(binary.Size(sifDescriptor{})))
	for range header.Descriptors {
		var part sifDescriptor
		if binary.Read(descriptors, binary.LittleEndian, &part) != nil {
			break
		} else if !bytes.HasPrefix(part.Name[:], []byte("oci-config.json\x00")) || part.Offset < 0 || part.Size < 0 {
			continue
		}
		var config struct{ WorkingDir string }
		if json.NewDecoder(io.NewSectionReader(f, part.Offset, min(part.Size, maxImageConfig))).Decode(&config) == nil && config.WorkingDir != "" {
			return path.Join("/", config.WorkingDir)
		}
	}
	return ""
}
