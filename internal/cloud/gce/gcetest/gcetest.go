// Package gcetest is a fake cloud that speaks as much of Compute Engine's API as
// cloud-nodes uses. It imports nothing of the product, so it cannot share its mistakes.
package gcetest

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// object is a resource. The fake passes on fields that it does not know.
type object = map[string]any

const accessToken = "dummy"

// VM is an instance as the machine itself knows it.
type VM struct{ Name, Address, Script string }

// Options describes a fake cloud.
type Options struct {
	// Prefix begins each address; the default is "10.0.0.". A free address is
	// used again at once.
	Prefix string
	// PageSize is 500 by default.
	PageSize int
	// Short names the zones that have no capacity.
	Short []string
	// Boot, if set, starts a machine. The machine calls halted if it shuts itself
	// down. The function returned cuts its power, and waits for that.
	Boot func(vm VM, halted func()) (powerOff func())
}

// Cloud is an [http.Handler].
type Cloud struct {
	options Options
	routes  *http.ServeMux

	mu         sync.Mutex
	machines   map[string]*machine
	firewalls  map[string]object
	operations map[string]object // As each will be when it is done.
	fault      Fault
}

type machine struct {
	VM
	zone, status string
	created      time.Time
	properties   object
	labels       map[string]string
	public       bool
	powerOff     func()
}

// New returns an empty cloud.
func New(options Options) *Cloud {
	options.Prefix, options.PageSize = cmp.Or(options.Prefix, "10.0.0."), cmp.Or(options.PageSize, 500)
	c := &Cloud{
		options: options, routes: http.NewServeMux(),
		machines: map[string]*machine{}, firewalls: map[string]object{}, operations: map[string]object{},
	}
	c.routes.HandleFunc("POST /token", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, object{"access_token": accessToken, "token_type": "Bearer", "expires_in": 3600})
	})
	c.routes.HandleFunc("POST /reclaim/{name}", func(_ http.ResponseWriter, r *http.Request) { c.Reclaim(r.PathValue("name")) })
	for pattern, handle := range map[string]func(*http.Request) (int, object){
		"GET aggregated/instances":                 c.list,
		"POST zones/{zone}/instances/bulkInsert":   c.bulkInsert,
		"GET zones/{zone}/instances/{name}":        c.get,
		"DELETE zones/{zone}/instances/{name}":     c.delete,
		"POST zones/{zone}/operations/{name}/wait": c.wait,
		"POST global/operations/{name}/wait":       c.wait,
		"GET zones/{zone}/machineTypes/{name}":     lookUp,
		"GET global/images/{name...}":              lookUp,
		"POST global/firewalls":                    c.insertFirewall,
		"GET global/firewalls/{name}":              c.firewall,
		"DELETE global/firewalls/{name}":           c.firewall,
	} {
		c.routes.HandleFunc(strings.Replace(pattern, " ", " /compute/v1/projects/{project}/", 1), func(w http.ResponseWriter, r *http.Request) {
			c.mu.Lock()
			defer c.mu.Unlock()
			status, body := failure(http.StatusUnauthorized, "required", "Login Required.")
			if r.Header.Get("Authorization") == "Bearer "+accessToken {
				status, body = handle(r)
			}
			reply(w, status, body)
		})
	}
	return c
}

func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) { c.routes.ServeHTTP(w, r) }

// KeyFile returns a dummy service account's key, good only at the fake with this URL.
func KeyFile(url string) ([]byte, error) {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		return nil, err
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	return json.Marshal(object{"type": "service_account", "client_email": "dummy@example.org", "private_key": string(text), "token_uri": url + "/token"})
}

func reply(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func failure(status int, reason, message string) (int, object) {
	return status, object{"error": object{"code": status, "message": message, "errors": []object{{"reason": reason, "message": message}}}}
}

func notFound(r *http.Request) (int, object) {
	return failure(http.StatusNotFound, "notFound", fmt.Sprintf("The resource '%s' was not found", r.PathValue("name")))
}

// lookUp knows every type and image but "missing".
func lookUp(r *http.Request) (int, object) {
	if r.PathValue("name") == "missing" {
		return notFound(r)
	}
	return http.StatusOK, object{"name": path.Base(r.PathValue("name"))}
}

// begin answers with an operation that is still running. Only waiting tells its result.
func (c *Cloud) begin(r *http.Request, result object) (int, object) {
	name := "operation-" + cmp.Or(r.URL.Query().Get("requestId"), strconv.Itoa(len(c.operations)))
	result["name"], result["status"] = name, "DONE"
	c.operations[name] = result
	return http.StatusOK, object{"name": name, "status": "RUNNING"}
}

func (c *Cloud) wait(r *http.Request) (int, object) {
	if op := c.operations[r.PathValue("name")]; op != nil {
		return http.StatusOK, op
	}
	return notFound(r)
}

var namePattern = regexp.MustCompile(`^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$`)

func (c *Cloud) bulkInsert(r *http.Request) (int, object) {
	if op := c.operations["operation-"+r.URL.Query().Get("requestId")]; op != nil {
		return http.StatusOK, op
	}
	var body struct {
		MinCount              int `json:",string"`
		PerInstanceProperties object
		InstanceProperties    json.RawMessage
	}
	var properties object
	var known struct {
		Labels            map[string]string
		Metadata          struct{ Items []struct{ Key, Value string } }
		NetworkInterfaces []struct{ AccessConfigs []object }
	}
	err := json.NewDecoder(r.Body).Decode(&body)
	if err = cmp.Or(err, json.Unmarshal(body.InstanceProperties, &properties), json.Unmarshal(body.InstanceProperties, &known)); err != nil {
		return failure(http.StatusBadRequest, "invalid", err.Error())
	}
	names, zone := slices.Sorted(maps.Keys(body.PerInstanceProperties)), r.PathValue("zone")
	for _, name := range names {
		if !namePattern.MatchString(name) || properties["machineType"] == "missing" {
			return failure(http.StatusBadRequest, "invalid", "Invalid value for a field of "+name)
		}
		if c.machines[name] != nil {
			return failure(http.StatusConflict, "alreadyExists", name+" already exists")
		}
	}
	fault, result := c.fault, object{}
	c.fault = Fault{}
	if slices.Contains(c.options.Short, zone) {
		fault = Fault{Status: http.StatusServiceUnavailable, Code: "ZONE_RESOURCE_POOL_EXHAUSTED"}
	}
	if fault.Reason != "" {
		return failure(fault.Status, fault.Reason, "The request is refused.")
	}
	if fault.Code != "" {
		result["httpErrorStatusCode"] = fault.Status
		result["error"] = object{"errors": []object{{"code": fault.Code, "message": "Not all instances could be made."}}}
		if fault.Room < cmp.Or(body.MinCount, len(names)) {
			return c.begin(r, result)
		}
		names = names[:min(fault.Room, len(names))]
	}
	for _, name := range names {
		m := &machine{VM: VM{Name: name, Address: c.freeAddress()}, zone: zone, status: "RUNNING", created: time.Now(), properties: properties, labels: known.Labels}
		m.public = len(known.NetworkInterfaces) > 0 && len(known.NetworkInterfaces[0].AccessConfigs) > 0
		for _, item := range known.Metadata.Items {
			if item.Key == "startup-script" {
				m.Script = item.Value
			}
		}
		c.boot(m)
	}
	result["instancesBulkInsertOperationMetadata"] = object{"perLocationStatus": object{"zones/" + zone: object{"createdVmCount": len(names)}}}
	status, op := c.begin(r, result)
	if fault.LoseReply {
		panic(http.ErrAbortHandler)
	}
	return status, op
}

func (c *Cloud) boot(m *machine) {
	c.machines[m.Name], m.powerOff = m, func() {}
	if c.options.Boot != nil {
		m.powerOff = c.options.Boot(m.VM, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			m.status = "TERMINATED"
		})
	}
}

func (c *Cloud) freeAddress() string {
	taken := map[string]bool{}
	for _, m := range c.machines {
		taken[m.Address] = true
	}
	for n := 10; ; n++ {
		if address := c.options.Prefix + strconv.Itoa(n); !taken[address] {
			return address
		}
	}
}

func (m *machine) resource() object {
	zone := "https://www.googleapis.com/compute/v1/projects/p/zones/" + m.zone
	network := object{"networkIP": m.Address}
	if m.public {
		network["accessConfigs"] = []object{{"type": "ONE_TO_ONE_NAT", "natIP": "192.0.2.1"}}
	}
	return object{
		"name": m.Name, "zone": zone, "machineType": fmt.Sprint(zone, "/machineTypes/", m.properties["machineType"]),
		"status": m.status, "creationTimestamp": m.created.Format("2006-01-02T15:04:05.000-07:00"),
		"labels": m.labels, "scheduling": m.properties["scheduling"], "networkInterfaces": []object{network},
	}
}

var filterPattern = regexp.MustCompile(`^labels\.(\S+) = "(.*)"$`)

func (c *Cloud) list(r *http.Request) (int, object) {
	label := filterPattern.FindStringSubmatch(r.URL.Query().Get("filter"))
	byZone, page, count := map[string][]object{}, object{}, 0
	for _, name := range slices.Sorted(maps.Keys(c.machines)) {
		m := c.machines[name]
		if name < r.URL.Query().Get("pageToken") || label != nil && m.labels[label[1]] != label[2] {
			continue
		}
		if count == c.options.PageSize {
			page["nextPageToken"] = name
			break
		}
		byZone[m.zone] = append(byZone[m.zone], m.resource())
		count++
	}
	items := object{"zones/empty": object{"warning": object{"code": "NO_RESULTS_ON_PAGE"}}}
	for zone, instances := range byZone {
		items["zones/"+zone] = object{"instances": instances}
	}
	page["items"] = items
	return http.StatusOK, page
}

func (c *Cloud) get(r *http.Request) (int, object) {
	if m := c.machines[r.PathValue("name")]; m != nil && m.zone == r.PathValue("zone") {
		return http.StatusOK, m.resource()
	}
	return notFound(r)
}

func (c *Cloud) delete(r *http.Request) (int, object) {
	if status, body := c.get(r); status != http.StatusOK {
		return status, body
	}
	c.machines[r.PathValue("name")].powerOff()
	delete(c.machines, r.PathValue("name"))
	return c.begin(r, object{})
}

func (c *Cloud) insertFirewall(r *http.Request) (int, object) {
	var rule object
	if err := json.NewDecoder(r.Body).Decode(&rule); err != nil {
		return failure(http.StatusBadRequest, "invalid", err.Error())
	}
	name := fmt.Sprint(rule["name"])
	if c.firewalls[name] != nil {
		return failure(http.StatusConflict, "alreadyExists", name+" already exists")
	}
	c.firewalls[name] = rule
	return c.begin(r, object{})
}

func (c *Cloud) firewall(r *http.Request) (int, object) {
	rule := c.firewalls[r.PathValue("name")]
	switch {
	case rule == nil:
		return notFound(r)
	case r.Method == http.MethodGet:
		return http.StatusOK, rule
	}
	delete(c.firewalls, r.PathValue("name"))
	return c.begin(r, object{})
}
