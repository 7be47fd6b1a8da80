"""The submit commands that have other spellings, and those that are not carried out."""

from gridconsole.formats.jobfiles.batch import grouped

# Each may also be given under the name of the attribute that it sets, with or without a + in front.
_ATTRIBUTES = {
    "accounting_group": "acctgroup",
    "allowed_execute_duration": "allowedexecuteduration",
    "allowed_job_duration": "allowedjobduration",
    "batch_name": "jobbatchname",
    "checkpoint_exit_code": "successcheckpointexitcode",
    "concurrency_limits": "concurrencylimits",
    "deferral_time": "deferraltime",
    "job_max_vacate_time": "jobmaxvacatetime",
    "kill_sig": "killsig",
    "max_retries": "jobmaxretries",
    "on_exit_hold": "onexithold",
    "on_exit_remove": "onexitremove",
    "periodic_hold": "periodichold",
    "periodic_release": "periodicrelease",
    "periodic_remove": "periodicremove",
    "priority": "jobprio",
    "rank": "rank",
    "request_cpus": "requestcpus",
    "request_disk": "requestdisk",
    "request_gpus": "requestgpus",
    "request_memory": "requestmemory",
    "require_gpus": "requiregpus",
    "requirements": "requirements",
    "transfer_output_files": "transferoutput",
}
_SYNONYMS = {
    "arguments": ("args",),
    "environment": ("env",),
    "error": ("stderr",),
    "executable": ("cmd",),
    "getenv": ("get_env",),
    "initialdir": ("initial_dir", "iwd", "job_iwd"),
    "input": ("stdin",),
    "job_max_vacate_time": ("kill_sig_timeout",),
    "output": ("stdout",),
    "preserve_relative_paths": ("preserverelativepaths",),
    "priority": ("prio",),
    "rank": ("preferences",),
    "should_transfer_files": ("shouldtransferfiles",),
    "transfer_executable": ("transferexecutable",),
    "transfer_input_files": ("transferinputfiles",),
    "transfer_output_files": ("transferoutputfiles",),
    "transfer_output_remaps": ("transferoutputremaps",),
    "when_to_transfer_output": ("whentotransferoutput",),
}
SPELLINGS = {
    name: (name, *_SYNONYMS.get(name, ()), *((own, f"my.{own}") if (own := _ATTRIBUTES.get(name)) else ()))
    for name in (*_ATTRIBUTES, *_SYNONYMS)
}
COMMANDS_AS_ATTRIBUTES = frozenset(f"my.{name}" for name in _ATTRIBUTES.values())

IGNORED = grouped(
    {
        "log log_xml userlog dagman_log submit_event_notes job_ad_information_attrs ulog_execute_attrs": (
            "no event log is written. The job's page has its history"
        ),
        "notify_user email_attributes": "mail goes to the address in your notice settings",
        "accounting_group_user": "use is counted for whoever submits it",
        "transfer_container": "an image that is a file is read where it is, so nodes must be able to reach it",
        "container_target_dir docker_network_type docker_pull_policy container_service_names": (
            "a container has the node's network, and the job's folders under their own names"
        ),
        "nice_user": "use priority, or a queue",
        "max_idle materialize_max_idle": "waiting tasks cost nothing here",
        "periodic_hold_reason periodic_hold_subcode on_exit_hold_reason on_exit_hold_subcode": (
            "a held task quotes the expression that held it"
        ),
        "periodic_vacate": "tasks are moved only by drains and by policy",
        "leave_in_queue": "a job stays listed after it ends",
        "description batch_id": "a job has only a name, from batch_name",
        "image_size executable_size disk_usage memory_usage": "use request_memory and request_disk",
        "machine_count": "it is for the parallel universe. Use request_cpus",
        "retry_request_memory retry_request_memory_increase retry_request_memory_max retry_request_disk": (
            "every attempt gets the same amount"
        ),
        "cuda_version gpus_minimum_runtime": "nodes do not say which CUDA they have",
        "coresize core_size stack_size": "the node's own limits apply",
        "max_transfer_input_mb max_transfer_output_mb": "your storage quota is the limit",
        "encrypt_input_files encrypt_output_files dont_encrypt_input_files dont_encrypt_output_files": (
            "files travel as all else does between the console and its nodes"
        ),
        "job_lease_duration keep_claim_idle max_job_retirement_time want_graceful_removal next_job_start_delay "
        "job_machine_attrs job_machine_attrs_history_length match_list_length remove_kill_sig hold_kill_sig": (
            "the pool's policy decides that"
        ),
        "deferral_window deferral_prep_time cron_window cron_prep_time": "a task starts when there is room for it",
        "copy_to_spool skip_filechecks run_as_owner load_profile want_io_proxy want_remote_io buffer_size "
        "buffer_block_size buffer_files rendezvousdir public_input_files manifest manifest_dir starter_debug "
        "starter_log erase_output_and_error_on_restart checkpoint_destination noop_job_exit_signal": (
            "it sets up a part of HTCondor that has no counterpart here"
        ),
    }
)
# HTCondor, or the usual set-up of a site, acts on these. Here only an expression that reads them would.
ONLY_ATTRIBUTES = grouped(
    {
        "my.accountinggroup": "To choose a project, use accounting_group",
        "my.maxruntime my.jobflavour": "For a time limit, use allowed_execute_duration",
    }
)
REFUSED = grouped(
    {
        "my.wantdocker my.wantcontainer": "name the image in container_image",
        "cron_minute cron_hour cron_day_of_month cron_month cron_day_of_week": (
            "jobs are not repeated on a schedule. Submit it from cron"
        ),
        "x509userproxy use_x509userproxy use_oauth_services use_scitokens scitokens_file": (
            "credentials are not passed on. Name the file in transfer_input_files"
        ),
        "output_destination output_directory transfer_plugins": (
            "results go only to initialdir and the console. Use transfer_output_remaps"
        ),
        "my.cmd my.args my.arguments my.env my.environment my.iwd my.in my.out my.err my.jobuniverse my.transferinput "
        "my.transferoutputremaps my.transferexecutable my.shouldtransferfiles my.whentotransferoutput "
        "my.transfercheckpoint my.jobsuccessexitcode": (
            "in HTCondor this attribute changes how the job runs, and here it would not. Use the command that sets it"
        ),
        "remote_initialdir": "use initialdir",
        "my.precmd my.postcmd": "make the executable a script that runs it",
        "encrypt_execute_directory": "scratch folders are not encrypted",
        "concurrency_limits_expr": "use concurrency_limits",
        "grid_resource": "jobs are not passed on to other grids",
        "noop_job_exit_code": "a job that does nothing always succeeds",
    }
)
