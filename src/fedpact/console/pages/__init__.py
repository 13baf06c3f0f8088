"""Each page and each action, by its method and path."""

from typing import Any

from fedpact.console.pages import account, hub, jobs, node, offers, peers, plans, policy, start, tables, waiting

ROUTES: dict[str, Any] = {
    "GET /": start.start_page,
    "GET /history": start.history_page,
    "GET /tasks/{task}": waiting.task_page,
    "POST /tasks/{task}/cancel": waiting.cancel_task,
    "POST /tasks/{task}/again": waiting.try_again,
    "GET /jobs": jobs.jobs_page,
    "GET /jobs/{job}": jobs.job_page,
    "GET /jobs/{job}/verify": jobs.verify_page,
    "GET /jobs/{job}/files/{file}": jobs.job_file,
    "POST /jobs/{job}/cancel": jobs.cancel_job,
    # A publisher's.
    "GET /scenarios": tables.scenarios_page,
    "POST /scenarios": tables.add_table,
    "GET /scenarios/{scenario}/label": tables.label_page,
    "POST /scenarios/{scenario}/label": tables.set_label,
    "GET /scenarios/{scenario}/columns": tables.columns_page,
    "POST /scenarios/{scenario}/columns": tables.set_columns,
    "GET /scenarios/{scenario}/terms": plans.terms_page,
    "POST /scenarios/{scenario}/terms": plans.set_terms,
    "GET /scenarios/{scenario}/plan": plans.plan_page,
    "GET /scenarios/{scenario}/file": plans.scenario_file,
    "POST /scenarios/{scenario}/submit": plans.submit_scenario,
    "GET /hub": hub.hub_page,
    "POST /hub/start": hub.start_hub,
    "POST /hub/invite": hub.invite_owner,
    "POST /hub/revoke": hub.revoke_owner,
    # An owner's.
    "POST /jobs/{job}/approve": offers.approve_job,
    "GET /jobs/{job}/with/{data_set}": jobs.job_page,
    "GET /node": node.node_page,
    "POST /node/join": node.join_hub,
    "POST /node/start": node.start_node,
    "POST /node/leave": node.leave_hub,
    "POST /node/data": node.add_data,
    "POST /node/data/{data_set}": node.describe_data,
    "GET /account": account.account_page,
    "POST /account/{account}/limit": account.set_limit,
    "GET /peers": peers.peers_page,
    "POST /peers/confirm": peers.confirm_peers,
    "POST /peers/withdraw": peers.withdraw_peers,
    "GET /policy": policy.policy_page,
    "POST /policy": policy.set_policy,
    "POST /policy/remove": policy.remove_policy,
}
