# fedcc provision --out kits
# nvflare provision -p provisioning/project.yml -w kits
# A production federation, over mutual TLS on one port. docs/deployment.md is the manual.
api_version: 3
name: fedcc
description: Federated corpus callosum detection in fetal ultrasound

participants:
  # Put the server's own DNS name here. It listens on all interfaces, unless its name is `localhost`.
  - {name: server.fedcc.example, type: server, org: coordinator, fed_learn_port: 8002}

  # A hospital is one entry here, and one folder of the same name in site_configs/.
  - {name: chieti, type: client, org: chieti}
  - {name: foggia, type: client, org: foggia}
  - {name: verona, type: client, org: verona}

  # Names must have the form of mail addresses. A `lead` runs jobs; a `project_admin` also stops and restarts services.
  - {name: admin@fedcc.example, type: admin, org: coordinator, role: project_admin}
  - {name: researcher@fedcc.example, type: admin, org: coordinator, role: lead}

builders:
  - path: nvflare.lighter.impl.workspace.WorkspaceBuilder
  - path: nvflare.lighter.impl.static_file.StaticFileBuilder
    args: {config_folder: config}
  - path: nvflare.lighter.impl.cert.CertBuilder
  - path: fedcc.flare.deploy.builder.KitBuilder
    # Both folders are looked for in the current folder, beside this file, and one level above it.
    args: {sites: site_configs, jobs: jobs}
