from django.urls import path

from gridconsole.pools import node_action_views, views

urlpatterns = [
    path("nodes", views.nodes, name="nodes"),
    path("nodes/<name>", views.node, name="node"),
    path("nodes/<name>/drain", views.drain, name="drain"),
    path("nodes/<name>/resume", views.resume, name="resume"),
    path("nodes/<name>/revoke", views.revoke, name="revoke-node"),
    path("nodes/<name>/open", views.open_node, name="open-node"),
    path("nodes/<name>/attributes", views.label_node, name="label-node"),
    path("node-actions", node_action_views.choose, name="choose-node-action"),
    path("node-actions/<action>", node_action_views.node_action, name="node-action"),
    path("pools", views.pools, name="pools"),
    path("add-pool", views.add_pool, name="add-pool"),
    path("pools/<name>/visibility", views.visibility, name="pool-visibility"),
    path("pools/<name>/remove", views.remove_pool, name="remove-pool"),
]
