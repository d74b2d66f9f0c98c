# nvflare poc prepare -i provisioning/poc.yml
# The federation of project.yml on one machine: the server is on loopback, and the sites may train on the phantom.
api_version: 3
name: fedcc_poc
description: FedCC on one machine

participants:
  - {name: localhost, type: server, org: coordinator, fed_learn_port: 8002}
  - {name: chieti, type: client, org: chieti}
  - {name: foggia, type: client, org: foggia}
  - {name: verona, type: client, org: verona}
  - {name: admin@fedcc.example, type: admin, org: coordinator, role: project_admin}

builders:
  - path: nvflare.lighter.impl.workspace.WorkspaceBuilder
  - path: nvflare.lighter.impl.static_file.StaticFileBuilder
    args: {config_folder: config}
  - path: nvflare.lighter.impl.cert.CertBuilder
  - path: fedcc.flare.deploy.builder.KitBuilder
    args: {sites: site_configs, jobs: jobs, allow_phantom: true}
