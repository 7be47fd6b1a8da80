def test_grid_label_sets_changes_and_removes_attributes(console, unique):
    pool, node = console.admin.add_pool(unique("pool")).name, unique("node")
    console.node(node, "--simulate-gpus=1", "--attr=Fast=true", pool=pool)
    assert "simulated GPUs" in console.run("grid", "nodes", node).stdout

    unquoted = console.run("grid", "label", node, "Rack=r1", "Trial=true")
    assert unquoted.returncode == 0 and """For text: 'Rack="r1"'""" in unquoted.stderr
    console.run("grid", "label", node, 'rack="r1"', "--remove=trial")
    assert console.admin.node(node).labels == {"rack": '"r1"'}
    job = console.admin.submit(["true"], pool=pool, requirements='Fast && Rack == "r1"')
    assert console.admin.wait(job.id, timeout_s=60).state == "completed"

    forged = console.run("grid", "label", node, "Cpus=99")
    assert forged.returncode == 1 and "Cpus is set by gridconsole" in forged.stderr
