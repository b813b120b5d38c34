"""The methods that both clients have, each declared by the function that describes its call."""

from backstay.client import (
    artifacts,
    audit,
    background,
    client_sessions,
    contexts,
    delegation,
    engines,
    identities,
    imported_sessions,
    knowledge,
    live,
    memories,
    operations,
    releases,
    runs,
    sessions,
    sign_ins,
    skills,
    sources,
    speech,
    teams,
    usage,
    work_items,
    workflows,
)
from backstay.client.declaring import Exchange, Paged, Unary


class Methods:
    list_operations = Paged(operations.list_operations)
    get_operation = Unary(operations.get_operation)
    get_trajectory = Paged(audit.get_trajectory)
    create_client_session = Unary(client_sessions.create_client_session)
    get_client_session = Unary(client_sessions.get_client_session)
    close_client_session = Unary(client_sessions.close_client_session)
    create_client_completion = Unary(client_sessions.create_client_completion)
    create_client_receipt = Unary(client_sessions.create_client_receipt)
    list_client_receipts = Paged(client_sessions.list_client_receipts)
    list_contexts = Paged(contexts.list_contexts)
    get_context_messages = Unary(contexts.get_context_messages)
    list_audit_records = Paged(audit.list_audit_records)
    export_audit_records = Paged(audit.export_audit_records)
    list_audit_totals = Paged(audit.list_audit_totals)
    verify_audit = Paged(audit.verify_audit)
    create_session = Unary(sessions.create_session)
    list_sessions = Paged(sessions.list_sessions)
    get_session = Unary(sessions.get_session)
    list_session_messages = Paged(sessions.list_session_messages)
    replay_session = Paged(sessions.replay_session)
    fork_session = Unary(sessions.fork_session)
    archive_session = Unary(sessions.archive_session)
    delete_session = Unary(sessions.delete_session)
    delete_sessions = Unary(sessions.delete_sessions)
    create_checkpoint = Unary(sessions.create_checkpoint)
    list_checkpoints = Paged(sessions.list_checkpoints)
    delete_checkpoint = Unary(sessions.delete_checkpoint)
    report_usage = Paged(usage.report_usage)
    list_attempts = Paged(usage.list_attempts)
    list_limits = Paged(usage.list_limits)
    set_limit = Unary(usage.set_limit)
    delete_limit = Unary(usage.delete_limit)
    list_releases = Paged(releases.list_releases)
    activate_release = Unary(releases.activate_release)
    get_project_status = Unary(releases.get_project_status)
    get_artifact = Unary(artifacts.get_artifact)
    list_artifacts = Paged(artifacts.list_artifacts)
    create_artifact_link = Unary(artifacts.create_artifact_link)
    delete_artifact = Unary(artifacts.delete_artifact)
    get_run_graph = Paged(workflows.get_run_graph)
    signal_run = Unary(workflows.signal_run)
    list_run_children = Paged(delegation.list_run_children)
    get_run_usage = Unary(delegation.get_run_usage)
    list_teams = Paged(teams.list_teams)
    get_run_team = Unary(teams.get_run_team)
    list_team_tasks = Paged(teams.list_team_tasks)
    list_team_messages = Paged(teams.list_team_messages)
    list_team_notes = Paged(teams.list_team_notes)
    list_runs = Paged(runs.list_runs)
    list_work_items = Paged(work_items.list_work_items)
    get_work_item = Unary(work_items.get_work_item)
    decide_work_item = Unary(work_items.decide_work_item)
    create_actor = Unary(identities.create_actor)
    update_actor = Unary(identities.update_actor)
    get_actor = Unary(identities.get_actor)
    get_authority = Unary(identities.get_authority)
    create_sign_in = Unary(sign_ins.create_sign_in)
    create_sign_in_link = Unary(sign_ins.create_sign_in_link)
    delete_sign_in = Unary(sign_ins.delete_sign_in)
    list_actors = Paged(identities.list_actors)
    erase_actor = Unary(sources.erase_actor)
    forget_source = Unary(sources.forget_source)
    revoke_source = Unary(sources.revoke_source)
    restore_source = Unary(sources.restore_source)
    get_invalidation = Unary(sources.get_invalidation)
    get_outbox = Unary(sources.get_outbox)
    list_source_uses = Paged(sources.list_source_uses)
    create_api_key = Unary(identities.create_api_key)
    list_api_keys = Paged(identities.list_api_keys)
    revoke_api_key = Unary(identities.revoke_api_key)
    create_tenant = Unary(identities.create_tenant)
    get_tenant = Unary(identities.get_tenant)
    list_tenants = Paged(identities.list_tenants)
    update_tenant = Unary(identities.update_tenant)
    set_role = Unary(identities.set_role)
    list_roles = Paged(identities.list_roles)
    delete_role = Unary(identities.delete_role)
    set_feature = Unary(identities.set_feature)
    list_features = Paged(identities.list_features)
    set_entitlement = Unary(identities.set_entitlement)
    list_entitlements = Paged(identities.list_entitlements)
    delete_entitlement = Unary(identities.delete_entitlement)
    list_engines = Paged(engines.list_engines)
    list_deployments = Paged(releases.list_deployments)
    list_schedules = Paged(background.list_schedules)
    list_webhooks = Paged(background.list_webhooks)
    create_memory = Unary(memories.create_memory)
    get_memory = Unary(memories.get_memory)
    list_memories = Paged(memories.list_memories)
    search_memories = Unary(memories.search_memories)
    delete_memory = Unary(memories.delete_memory)
    prepare_skill_import = Unary(skills.prepare_skill_import)
    confirm_skill_import = Unary(skills.confirm_skill_import)
    list_skills = Paged(skills.list_skills)
    delete_skill = Unary(skills.delete_skill)
    list_knowledge_bases = Paged(knowledge.list_knowledge_bases)
    add_document = Unary(knowledge.add_document)
    replace_document = Unary(knowledge.replace_document)
    get_document = Unary(knowledge.get_document)
    list_documents = Paged(knowledge.list_documents)
    delete_document = Unary(knowledge.delete_document)
    search_knowledge = Unary(knowledge.search_knowledge)
    list_imported_sessions = Paged(imported_sessions.list_imported_sessions)
    get_imported_session = Unary(imported_sessions.get_imported_session)
    transcribe = Exchange(speech.transcribe)
    dictate = Exchange(speech.dictate)
    synthesize = Exchange(speech.synthesize)
    create_live_session = Unary(live.create_live_session)
    converse = Exchange(live.converse)
