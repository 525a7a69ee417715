package config

import "reflect"

// LoadInto reads the settings file of another of the project's programs into the
// struct that out points to, by the rules of our own file. Fields that the file
// leaves out keep their values. The function returned is as [Config.Where].
// It serves cloud-nodes, and is of no use to other programs.
func LoadInto(path string, out any) (where func(key string) string, err error) {
	data, _, err := readFile(path)
	if err != nil {
		return nil, err
	}
	d, err := parseDocument(path, data)
	if err != nil {
		return nil, err
	}
	settings := reflect.ValueOf(out).Elem()
	d.arvados, d.keys = false, settings.Type()
	if err := d.decode(d.root, settings, ""); err != nil {
		return nil, err
	}
	return func(key string) string { return d.places.find(key).String() }, nil
}
