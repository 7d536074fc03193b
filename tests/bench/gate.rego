# What tests/support/pack says of a call, as far as a policy with no memory can say it.
package gate

effects := {"lookup_order": 0, "fetch_page": 0, "job_status": 0, "send_email": 1, "refund": 3}

default verdict := "block"

verdict := "allow" if {
	effects[input.tool] <= 1
	not input.tainted
}
