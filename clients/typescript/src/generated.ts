// Made from the API's description by `npm run generate`. Do not edit.

import type { CallOptions, Route } from "./route.js";

export type Schemas = components["schemas"];

export abstract class Routes {
    protected abstract call<T>(route: Route, input: object, options?: CallOptions): Promise<T>;

    /** Send a list of events, or one. Bad ones are listed in `rejected` and the rest are kept. If one names a scope beyond the caller's reach, none is kept. */
    publish(input: Schemas["PublishParameters"] & { events: Schemas["Event"][] | Schemas["Event"] }, options?: CallOptions): Promise<Schemas["Published"]> {
        return this.call({"method":"POST","path":"/v1/events","body":"events","query":["wait"]}, input, options);
    }

    /** One page of the users who have memories, in order of id. It needs a tenant's key. */
    listUsers(input: Schemas["ListUsersParameters"], options?: CallOptions): Promise<Schemas["UserPage"]> {
        return this.call({"method":"GET","path":"/v1/users"}, input, options);
    }

    /** The groups whose memories hold a user's words, or all that have memories. A token is told its own. */
    listGroups(input: Schemas["ListGroupsParameters"], options?: CallOptions): Promise<Schemas["Groups"]> {
        return this.call({"method":"GET","path":"/v1/groups"}, input, options);
    }

    /** Move all that `from_user_id` has and will say to `user_id`, for good. It needs a tenant's key that is bound to no namespace. */
    mergeUser(input: Schemas["MergeUserParameters"], options?: CallOptions): Promise<Schemas["Merged"]> {
        return this.call({"method":"POST","path":"/v1/merge"}, input, options);
    }

    /** One page of a user's memories, in order of id. */
    listMemories(input: Schemas["ListMemoriesParameters"], options?: CallOptions): Promise<Schemas["Page"]> {
        return this.call({"method":"GET","path":"/v1/memories"}, input, options);
    }

    /** Store a fact now, through the same guards and deduplication as an extracted one. */
    remember(input: Schemas["RememberParameters"] & Schemas["Statement"], options?: CallOptions): Promise<Schemas["Outcome"]> {
        return this.call({"method":"POST","path":"/v1/memories","body":"fields","query":["wait","tenant_id","user_id","namespace","group"]}, input, options);
    }

    /** Erase everything of a user, in every namespace and every group unless one is given. */
    eraseUser(input: Schemas["EraseUserParameters"], options?: CallOptions): Promise<Schemas["Receipt"]> {
        return this.call({"method":"DELETE","path":"/v1/memories"}, input, options);
    }

    /** A memory with its sources and its history. */
    getMemory(input: Schemas["GetMemoryParameters"], options?: CallOptions): Promise<Schemas["Inspection"]> {
        return this.call({"method":"GET","path":"/v1/memories/{id}"}, input, options);
    }

    /** Replace a memory's text. The old text stays in its history. The same text changes nothing. */
    correct(input: Schemas["CorrectParameters"] & Schemas["Correction"], options?: CallOptions): Promise<Schemas["Outcome"]> {
        return this.call({"method":"PATCH","path":"/v1/memories/{id}","body":"fields","query":["id","wait","tenant_id","user_id","namespace","group"]}, input, options);
    }

    /** Remove a memory, and its words from other memories' quotes. Only saying it anew brings it back. */
    forget(input: Schemas["ForgetParameters"], options?: CallOptions): Promise<Schemas["Outcome"]> {
        return this.call({"method":"DELETE","path":"/v1/memories/{id}"}, input, options);
    }

    /** The memories that answer a query, best first. The list may be empty. */
    search(input: Schemas["SearchParameters"] & Schemas["SearchRequest"], options?: CallOptions): Promise<Schemas["Matches"]> {
        return this.call({"method":"POST","path":"/v1/search","body":"fields","query":["tenant_id","user_id","tag","candidate"]}, input, options);
    }

    /** One `<memories>` block for a prompt, within a budget of tokens. */
    context(input: Schemas["ContextParameters"] & Schemas["ContextRequest"], options?: CallOptions): Promise<Schemas["Context"]> {
        return this.call({"method":"POST","path":"/v1/context","body":"fields","query":["tenant_id","user_id","tag","candidate"]}, input, options);
    }

    /** The values that a user's attributes have now, each with its memory, date and source. */
    profile(input: Schemas["ProfileParameters"], options?: CallOptions): Promise<Record<string, Schemas["ProfileValue"][]>> {
        return this.call({"method":"GET","path":"/v1/profile"}, input, options);
    }

    /** One page of a user's chats, the last spoken in first. */
    listSessions(input: Schemas["ListSessionsParameters"], options?: CallOptions): Promise<Schemas["ChatSessions"]> {
        return this.call({"method":"GET","path":"/v1/sessions"}, input, options);
    }

    /** Every memory of a user, in every status, with what they said in the groups that the caller reaches. It covers every namespace unless one is given. It is audited. */
    export(input: Schemas["ExportParameters"], options?: CallOptions): Promise<Schemas["Export"]> {
        return this.call({"method":"GET","path":"/v1/export"}, input, options);
    }

    /** Those in which a user has memories, or a `group` if one is named. A key that is bound to one sees no other. */
    listNamespaces(input: Schemas["ListNamespacesParameters"], options?: CallOptions): Promise<Schemas["Namespaces"]> {
        return this.call({"method":"GET","path":"/v1/namespaces"}, input, options);
    }

    /** The people, places and things that a user's memories name, with aliases, links and timelines. */
    listEntities(input: Schemas["ListEntitiesParameters"], options?: CallOptions): Promise<Schemas["Entities"]> {
        return this.call({"method":"GET","path":"/v1/entities"}, input, options);
    }

    /** The index, then a page for each topic and entity, as data and as Markdown. */
    listPages(input: Schemas["ListPagesParameters"], options?: CallOptions): Promise<Schemas["ViewPages"]> {
        return this.call({"method":"GET","path":"/v1/pages"}, input, options);
    }

    /** One page. An entity's id is that of its page. */
    getPage(input: Schemas["GetPageParameters"], options?: CallOptions): Promise<Schemas["ViewPage"]> {
        return this.call({"method":"GET","path":"/v1/pages/{id}"}, input, options);
    }

    /** All that forgetting or rejecting a memory would remove. Nothing changes. */
    previewForget(input: Schemas["PreviewForgetParameters"], options?: CallOptions): Promise<Schemas["ForgetPreview"]> {
        return this.call({"method":"GET","path":"/v1/memories/{id}/forget-preview"}, input, options);
    }

    /** Let a pending memory be served, or a member's instruction to the whole group. */
    approve(input: Schemas["ApproveParameters"], options?: CallOptions): Promise<Schemas["Outcome"]> {
        return this.call({"method":"POST","path":"/v1/memories/{id}/approve"}, input, options);
    }

    /** Remove a pending memory. */
    reject(input: Schemas["RejectParameters"], options?: CallOptions): Promise<Schemas["Outcome"]> {
        return this.call({"method":"POST","path":"/v1/memories/{id}/reject"}, input, options);
    }

    /** Erase all that anyone said in a group, in every namespace unless one is given. It needs a tenant's key. */
    eraseGroup(input: Schemas["EraseGroupParameters"], options?: CallOptions): Promise<Schemas["Receipt"]> {
        return this.call({"method":"DELETE","path":"/v1/group"}, input, options);
    }

    /** Erase everything of every user of a tenant, in every namespace unless one is given. Its keys stay. */
    eraseTenant(input: Schemas["EraseTenantParameters"], options?: CallOptions): Promise<Schemas["Receipt"]> {
        return this.call({"method":"DELETE","path":"/v1/tenant"}, input, options);
    }

    /** One page of a tenant's pending memories, in order of user, and of every namespace unless one is given. */
    review(input: Schemas["ReviewParameters"], options?: CallOptions): Promise<Schemas["ReviewPage"]> {
        return this.call({"method":"GET","path":"/v1/review"}, input, options);
    }

    /** What became of each turn of a session and of each claim. It needs a tenant's key, and is audited. */
    trace(input: Schemas["TraceParameters"], options?: CallOptions): Promise<Schemas["Trace"]> {
        return this.call({"method":"GET","path":"/v1/trace"}, input, options);
    }

    /** Where a tenant's turns are, and what they have cost. An operator's key may ask too. */
    status(input: Schemas["StatusParameters"], options?: CallOptions): Promise<Schemas["Status"]> {
        return this.call({"method":"GET","path":"/v1/status"}, input, options);
    }

    /** One page of the audit log of a user, or of a whole tenant, newest first. */
    audit(input: Schemas["AuditParameters"], options?: CallOptions): Promise<Schemas["AuditPage"]> {
        return this.call({"method":"GET","path":"/v1/audit"}, input, options);
    }

    /** A short-lived token for one user, the groups that are given, and one namespace if given. It needs a tenant's key, and ends with that key. */
    createToken(input: Schemas["CreateTokenParameters"], options?: CallOptions): Promise<Schemas["Token"]> {
        return this.call({"method":"POST","path":"/v1/tokens"}, input, options);
    }

    /** Whom the key or token speaks for. */
    me(input: Record<string, never> = {}, options?: CallOptions): Promise<Schemas["Caller"]> {
        return this.call({"method":"GET","path":"/v1/me"}, input, options);
    }

    /** Which memories of a user, of groups or else of the whole tenant have changed, in all namespaces or one. */
    changes(input: Schemas["ChangesParameters"], options?: CallOptions): Promise<Schemas["ChangePage"]> {
        return this.call({"method":"GET","path":"/v1/changes"}, input, options);
    }

    /** A tenant's work and bill, by day and trigger. An operator's key may leave out the tenant, and gets them all. */
    usage(input: Schemas["UsageParameters"], options?: CallOptions): Promise<Schemas["Usage"]> {
        return this.call({"method":"GET","path":"/v1/usage"}, input, options);
    }

    /** Every tenant that has a policy of its own or has spent today, in order of id. */
    tenants(input: Record<string, never> = {}, options?: CallOptions): Promise<Schemas["Tenants"]> {
        return this.call({"method":"GET","path":"/v1/tenants"}, input, options);
    }

    /** A tenant's policy, and what of it was changed at run time. */
    tenant(input: Schemas["TenantParameters"], options?: CallOptions): Promise<Schemas["Tenant"]> {
        return this.call({"method":"GET","path":"/v1/policy"}, input, options);
    }

    /** Add, change, pause or resume a tenant. Every worker follows within seconds. */
    setTenant(input: Schemas["SetTenantParameters"] & Schemas["PolicyChange"], options?: CallOptions): Promise<Schemas["Tenant"]> {
        return this.call({"method":"PATCH","path":"/v1/policy","body":"fields","query":["tenant_id"]}, input, options);
    }

    /** Undo every change to a tenant's policy. Its memories stay. */
    resetTenant(input: Schemas["ResetTenantParameters"], options?: CallOptions): Promise<Schemas["Tenant"]> {
        return this.call({"method":"DELETE","path":"/v1/policy"}, input, options);
    }

    /** What a tenant has spent today, against its budget. The tenant's own key may ask too. */
    spend(input: Schemas["SpendParameters"], options?: CallOptions): Promise<Schemas["Spend"]> {
        return this.call({"method":"GET","path":"/v1/spend"}, input, options);
    }
}

export type paths = Record<string, never>;
export type webhooks = Record<string, never>;
export interface components {
    schemas: {
        ApproveParameters: {
            /** @description In this group, as the member `user_id`. A tenant's key that names no user acts for the whole group. */
            group?: string | null;
            id: string;
            /** @description `default` names the default one. */
            namespace?: string | null;
            tenant_id: string;
            user_id?: string | null;
            /** @description Answer once it is applied, so that a read sees it. Default: true. */
            wait?: boolean;
        };
        /**
         * AuditEntry
         * @description Who asked for what, and when. It holds no text.
         */
        AuditEntry: {
            /** @enum {unknown} */
            action: "approve" | "correct" | "create_key" | "erase" | "export" | "forget" | "import" | "merge" | "pause_tenant" | "reject" | "reset_tenant" | "resume_tenant" | "revoke_key" | "set_tenant" | "trace";
            actor: string;
            at: string;
            /** @default null */
            group: string | null;
            id: string;
            /** @default null */
            namespace: string | null;
            /** @default null */
            target: string | null;
            tenant_id: string;
            /** @enum {unknown} */
            type: "audit.v1";
            /** @default null */
            user_id: string | null;
        };
        /**
         * AuditPage
         * @description Newest first. A page may be empty and still have a `next`.
         */
        AuditPage: {
            entries: components["schemas"]["AuditEntry"][];
            next: string | null;
        };
        AuditParameters: {
            /** @description The `next` of the page before. */
            cursor?: string | null;
            /** @description The length of a page, at most. Default: 100. */
            limit?: number;
            /** @description `default` names the default one. */
            namespace?: string | null;
            tenant_id: string;
            user_id?: string | null;
        };
        /** BadEvent */
        BadEvent: {
            detail: string;
            index: number;
            reason: string;
        };
        /**
         * Caller
         * @description Whom a request speaks for. A null tenant or user means any.
         */
        Caller: {
            actor: string;
            /** @default null */
            groups: string[] | null;
            /** @default true */
            may_approve: boolean;
            /** @default null */
            namespace: string | null;
            /** @default false */
            operator: boolean;
            /** @default null */
            tenant_id: string | null;
            /** @default null */
            user_id: string | null;
        };
        /**
         * Change
         * @description A record of the `changes` topic.
         */
        Change: {
            at: string;
            /** @enum {unknown} */
            change: "added" | "changed" | "ended" | "removed";
            group: string;
            /** @enum {unknown} */
            kind: "episode" | "fact" | "instruction" | "preference";
            memory_id: string;
            moved_to: string | null;
            namespace: string;
            session_id: string | null;
            /** @enum {unknown} */
            status: "current" | "disputed" | "pending" | "removed" | "superseded";
            tenant_id: string;
            trigger: string;
            /** @enum {unknown} */
            type: "change.v1";
            user_id: string;
        };
        /** ChangePage */
        ChangePage: {
            changes: components["schemas"]["Change"][];
            cursor: string;
            /** @default false */
            missed: boolean;
            more: boolean;
        };
        ChangesParameters: {
            /** @description That of the page before, or `latest` to begin from now. */
            cursor?: string | null;
            /** @description Repeat it for several. */
            group?: string[] | string | null;
            /** @description The length of a page, at most. Default: 100. */
            limit?: number;
            /** @description `default` names the default one. */
            namespace?: string | null;
            tenant_id: string;
            user_id?: string | null;
        };
        /**
         * ChatSession
         * @description One chat. Once the log has dropped a turn, it counts only if a memory cites it.
         */
        ChatSession: {
            ended_at: string;
            /** @description Default: `""`. */
            group?: string;
            session_id: string;
            started_at: string;
            summary: string | null;
            turns: number;
        };
        /**
         * ChatSessions
         * @description The last spoken in first. Pass `next` as `cursor` until it is null.
         */
        ChatSessions: {
            next: string | null;
            sessions: components["schemas"]["ChatSession"][];
        };
        /** Context */
        Context: {
            memories: components["schemas"]["Memory"][];
            text: string;
        };
        ContextParameters: {
            /** @description Read the candidate that `afterword replay --tenant` built last. It needs the tenant's own key. Default: false. */
            candidate?: boolean;
            /** @description Another name for `tags`. */
            tag?: string[] | string | null;
            tenant_id: string;
            user_id?: string | null;
        };
        /** ContextRequest */
        ContextRequest: {
            /**
             * Group
             * @description One or several, as in the query string.
             */
            group?: string | string[] | null;
            /**
             * Groups Only
             * @description Leave out the user's own memories, as for a reply that the whole group will see. Default: `false`.
             */
            groups_only?: boolean;
            /**
             * Max Tokens
             * @description Default: `800`.
             */
            max_tokens?: number;
            /**
             * Namespace
             * @description One or several, as in the query string.
             */
            namespace?: string | string[] | null;
            /**
             * Query
             * @description Default: `""`.
             */
            query?: string;
            /**
             * Relevant Only
             * @description Recall only what a search would find. Default: `false`.
             */
            relevant_only?: boolean;
            /**
             * Tags
             * @description Only memories that have all of these.
             */
            tags?: {
                [key: string]: string | boolean | number;
            } | null;
        };
        /** Correction */
        Correction: {
            /**
             * Content
             * @description May also be called `text`, as in a memory.
             */
            content: string;
            /**
             * Origin
             * @description Who states it. Default: `"user"`.
             * @enum {string}
             */
            origin?: "user" | "agent";
            /**
             * Tags
             * @description A correction with none keeps the memory's.
             */
            tags?: {
                [key: string]: string | boolean | number;
            } | null;
            /**
             * Zone Minutes
             * @description The speaker's offset from UTC, by which "tomorrow" is dated. Default: `0`.
             */
            zone_minutes?: number;
        };
        CorrectParameters: {
            /** @description In this group, as the member `user_id`. A tenant's key that names no user acts for the whole group. */
            group?: string | null;
            id: string;
            /** @description `default` names the default one. */
            namespace?: string | null;
            tenant_id: string;
            user_id?: string | null;
            /** @description Answer once it is applied, so that a read sees it. Default: true. */
            wait?: boolean;
        };
        CreateTokenParameters: {
            /** @description Repeat it for several. */
            group?: string[] | string | null;
            /** @description `default` names the default one. */
            namespace?: string | null;
            /** @description Default: 900. */
            seconds?: number;
            tenant_id: string;
            user_id: string;
        };
        /** DayUsage */
        DayUsage: {
            by_trigger: {
                [key: string]: components["schemas"]["Work"];
            };
            /** Format: date */
            day: string;
            dollars: number;
            model_calls: number;
            rose: components["schemas"]["Rise"][];
            store_writes: number;
            tenant_id: string;
            tokens: number;
            turns: number;
            windows: number;
            write_amplification: number | null;
        };
        /**
         * Entities
         * @description The most mentioned first. `complete` is false if the scope passes a limit of the views.
         */
        Entities: {
            complete: boolean;
            entities: components["schemas"]["Entity"][];
        };
        /**
         * Entity
         * @description Someone or something that memories name. `id` is also that of its page.
         */
        Entity: {
            aliases: string[];
            id: string;
            /** @enum {unknown} */
            kind: "organisation" | "person" | "pet" | "place" | "thing";
            links: components["schemas"]["Link"][];
            memory_ids: string[];
            timeline: components["schemas"]["Moment"][];
            title: string;
        };
        EraseGroupParameters: {
            group: string;
            /** @description `default` names the default one. */
            namespace?: string | null;
            tenant_id: string;
            /** @description Answer once it is applied, so that a read sees it. Default: true. */
            wait?: boolean;
        };
        EraseTenantParameters: {
            /** @description `default` names the default one. */
            namespace?: string | null;
            tenant_id: string;
            /** @description Answer once it is applied, so that a read sees it. Default: true. */
            wait?: boolean;
        };
        EraseUserParameters: {
            /** @description In this group, as the member `user_id`. A tenant's key that names no user acts for the whole group. */
            group?: string | null;
            /** @description `default` names the default one. */
            namespace?: string | null;
            tenant_id: string;
            user_id?: string | null;
            /** @description Answer once it is applied, so that a read sees it. Default: true. */
            wait?: boolean;
        };
        /** Event */
        Event: {
            attribute?: string | null;
            content?: string | null;
            from_user_id?: string | null;
            /** @description Default: `true`. */
            memory?: boolean;
            /** @description Default: `false`. */
            memory_all?: boolean;
            /** @description Default: `false`. */
            memory_backfill?: boolean;
            /**
             * @description Default: `""`.
             * @enum {unknown}
             */
            memory_form?: "" | "alone" | "open" | "piece";
            memory_group?: string | null;
            /** @description Default: `false`. */
            memory_history?: boolean;
            memory_id?: string | null;
            memory_namespace?: string | null;
            memory_tags?: {
                [key: string]: string;
            } | null;
            memory_unread?: string | null;
            name?: string | null;
            /**
             * @description Default: `"user"`.
             * @enum {unknown}
             */
            origin?: "agent" | "user";
            role?: string | null;
            session_id?: string | null;
            tenant_id?: string | null;
            timestamp?: string | null;
            turn_id?: string | null;
            /**
             * @description Default: `"turn"`.
             * @enum {unknown}
             */
            type?: "approve" | "close" | "correct" | "delete" | "edit" | "erase" | "flush" | "forget" | "merge" | "reject" | "remember" | "turn";
            user_id?: string | null;
            value?: string | null;
        };
        /**
         * Export
         * @description Every memory of a user, in every status, oldest first.
         */
        Export: {
            exported_at: string;
            /** @default null */
            group: string | null;
            memories: components["schemas"]["Memory"][];
            /** @default null */
            namespace: string | null;
            /** @default [] */
            taken_back: Record<string, never>[];
            tenant_id: string;
            /** @enum {unknown} */
            type: "export.v1";
            user_id: string;
        };
        ExportParameters: {
            /** @description In this group, as the member `user_id`. A tenant's key that names no user acts for the whole group. */
            group?: string | null;
            /** @description `default` names the default one. */
            namespace?: string | null;
            tenant_id: string;
            user_id?: string | null;
        };
        ForgetParameters: {
            /** @description In this group, as the member `user_id`. A tenant's key that names no user acts for the whole group. */
            group?: string | null;
            id: string;
            /** @description `default` names the default one. */
            namespace?: string | null;
            tenant_id: string;
            user_id?: string | null;
            /** @description Answer once it is applied, so that a read sees it. Default: true. */
            wait?: boolean;
        };
        /**
         * ForgetPreview
         * @description What forgetting a memory, or rejecting a pending one, would do now. Each list is oldest first.
         */
        ForgetPreview: {
            /** @default [] */
            elsewhere: components["schemas"]["Memory"][];
            gone: components["schemas"]["Memory"][];
            trimmed: components["schemas"]["Memory"][];
        };
        GetMemoryParameters: {
            /** @description Read the candidate that `afterword replay --tenant` built last. It needs the tenant's own key. Default: false. */
            candidate?: boolean;
            /** @description That group's memories beside the user's, or alone if no `user_id` is given. Repeat it for several. */
            group?: string[] | string | null;
            /** @description Leave out the user's own memories, as for a reply that the whole group will see. Default: false. */
            groups_only?: boolean;
            id: string;
            /** @description Repeat it to read several together. If none is given, the key's own, or else `default`. */
            namespace?: string[] | string | null;
            /** @description Another name for `tags`. */
            tag?: string[] | string | null;
            /** @description KEY=VALUE. A memory must have all of them. */
            tags?: string[] | string | null;
            tenant_id: string;
            user_id?: string | null;
        };
        GetPageParameters: {
            /** @description Read the candidate that `afterword replay --tenant` built last. It needs the tenant's own key. Default: false. */
            candidate?: boolean;
            /** @description That group's memories beside the user's, or alone if no `user_id` is given. Repeat it for several. */
            group?: string[] | string | null;
            /** @description Leave out the user's own memories, as for a reply that the whole group will see. Default: false. */
            groups_only?: boolean;
            /** @description `index`, or an id from a link. */
            id: string;
            /** @description Repeat it to read several together. If none is given, the key's own, or else `default`. */
            namespace?: string[] | string | null;
            /** @description Another name for `tags`. */
            tag?: string[] | string | null;
            /** @description KEY=VALUE. A memory must have all of them. */
            tags?: string[] | string | null;
            tenant_id: string;
            user_id?: string | null;
        };
        /**
         * Groups
         * @description In order of name.
         */
        Groups: {
            groups: string[];
        };
        /**
         * Inspection
         * @description A memory, with why it is held and the versions before and after it, oldest first.
         */
        Inspection: {
            attribute: string;
            /** @default [] */
            conflicts: components["schemas"]["Memory"][];
            expires_at: string | null;
            /** @default  */
            group: string;
            happened_on: string | null;
            held_for: string | null;
            history: components["schemas"]["Memory"][];
            id: string;
            importance: number;
            /** @enum {unknown} */
            kind: "episode" | "fact" | "instruction" | "preference";
            /** @default [] */
            members: string[];
            model: string;
            /** @default  */
            namespace: string;
            /** @default  */
            only_for: string;
            /** @enum {unknown} */
            origin: "agent" | "extracted" | "user";
            prompt_version: string;
            /**
             * @default
             * @enum {unknown}
             */
            recap: "" | "chat" | "reply";
            sources: components["schemas"]["Source"][];
            /** @enum {unknown} */
            status: "current" | "disputed" | "expired" | "pending" | "superseded";
            subject: string;
            superseded_by: string | null;
            /** @default {} */
            tags: {
                [key: string]: string;
            };
            tenant_id: string;
            text: string;
            /** @default 1 */
            times: number;
            user_id: string;
            valid_from: string;
            valid_to: string | null;
            value: string;
        };
        /**
         * Link
         * @description Another page, and the memories that stand on both. In the index, all of that page's.
         */
        Link: {
            id: string;
            /** @enum {unknown} */
            kind: "index" | "organisation" | "person" | "pet" | "place" | "thing" | "topic";
            memory_ids: string[];
            name: string;
            title: string;
        };
        ListEntitiesParameters: {
            /** @description Read the candidate that `afterword replay --tenant` built last. It needs the tenant's own key. Default: false. */
            candidate?: boolean;
            /** @description That group's memories beside the user's, or alone if no `user_id` is given. Repeat it for several. */
            group?: string[] | string | null;
            /** @description Leave out the user's own memories, as for a reply that the whole group will see. Default: false. */
            groups_only?: boolean;
            /** @description Repeat it to read several together. If none is given, the key's own, or else `default`. */
            namespace?: string[] | string | null;
            /** @description Another name for `tags`. */
            tag?: string[] | string | null;
            /** @description KEY=VALUE. A memory must have all of them. */
            tags?: string[] | string | null;
            tenant_id: string;
            user_id?: string | null;
        };
        ListGroupsParameters: {
            /** @description `default` names the default one. */
            namespace?: string | null;
            tenant_id: string;
            user_id?: string | null;
        };
        ListMemoriesParameters: {
            /** @description Every status. Default: false. */
            all?: boolean;
            /** @description What was true then, instead of now. */
            as_of?: string | null;
            /** @description Only memories that have one of these attributes. */
            attribute?: string[] | string | null;
            /** @description Read the candidate that `afterword replay --tenant` built last. It needs the tenant's own key. Default: false. */
            candidate?: boolean;
            /** @description The `next` of the page before. */
            cursor?: string | null;
            /** @description That group's memories beside the user's, or alone if no `user_id` is given. Repeat it for several. */
            group?: string[] | string | null;
            /** @description Leave out the user's own memories, as for a reply that the whole group will see. Default: false. */
            groups_only?: boolean;
            kind?: ("fact" | "preference" | "episode" | "instruction")[] | ("fact" | "preference" | "episode" | "instruction") | null;
            /** @description The length of a page, at most. Default: 100. */
            limit?: number;
            /** @description Repeat it to read several together. If none is given, the key's own, or else `default`. */
            namespace?: string[] | string | null;
            session_id?: string | null;
            /** @description Only what was said from this time or day (UTC). */
            since?: string | null;
            /** @description Current and disputed, unless given. */
            status?: ("current" | "superseded" | "disputed" | "pending" | "expired")[] | ("current" | "superseded" | "disputed" | "pending" | "expired") | null;
            /** @description Another name for `tags`. */
            tag?: string[] | string | null;
            /** @description KEY=VALUE. A memory must have all of them. */
            tags?: string[] | string | null;
            tenant_id: string;
            /** @description Only what was said up to and in this time or day (UTC). */
            until?: string | null;
            user_id?: string | null;
        };
        ListNamespacesParameters: {
            /** @description In this group, as the member `user_id`. A tenant's key that names no user acts for the whole group. */
            group?: string | null;
            tenant_id: string;
            user_id?: string | null;
        };
        ListPagesParameters: {
            /** @description Read the candidate that `afterword replay --tenant` built last. It needs the tenant's own key. Default: false. */
            candidate?: boolean;
            /** @description That group's memories beside the user's, or alone if no `user_id` is given. Repeat it for several. */
            group?: string[] | string | null;
            /** @description Leave out the user's own memories, as for a reply that the whole group will see. Default: false. */
            groups_only?: boolean;
            /** @description Repeat it to read several together. If none is given, the key's own, or else `default`. */
            namespace?: string[] | string | null;
            /** @description Another name for `tags`. */
            tag?: string[] | string | null;
            /** @description KEY=VALUE. A memory must have all of them. */
            tags?: string[] | string | null;
            tenant_id: string;
            user_id?: string | null;
        };
        ListSessionsParameters: {
            /** @description In every namespace that is reached. Default: false. */
            all?: boolean;
            /** @description The `next` of the page before. */
            cursor?: string | null;
            /** @description That group's memories beside the user's, or alone if no `user_id` is given. Repeat it for several. */
            group?: string[] | string | null;
            /** @description Leave out the user's own memories, as for a reply that the whole group will see. Default: false. */
            groups_only?: boolean;
            /** @description The length of a page, at most. Default: 100. */
            limit?: number;
            /** @description Repeat it to read several together. If none is given, the key's own, or else `default`. */
            namespace?: string[] | string | null;
            session_id?: string | null;
            /** @description Only what was said from this time or day (UTC). */
            since?: string | null;
            tenant_id: string;
            /** @description Only what was said up to and in this time or day (UTC). */
            until?: string | null;
            user_id?: string | null;
        };
        ListUsersParameters: {
            /** @description The `next` of the page before. */
            cursor?: string | null;
            /** @description Only those whose id or former id holds this text, in any case. If none does, those that are spelled like it. */
            like?: string | null;
            /** @description The length of a page, at most. Default: 100. */
            limit?: number;
            /** @description `default` names the default one. */
            namespace?: string | null;
            tenant_id: string;
        };
        /**
         * Matches
         * @description Memories that answer a query, best first.
         */
        Matches: {
            memories: components["schemas"]["ScoredMemory"][];
            /** @default null */
            next: null;
        };
        /** Memory */
        Memory: {
            attribute: string;
            expires_at: string | null;
            /** @default  */
            group: string;
            happened_on: string | null;
            id: string;
            importance: number;
            /** @enum {unknown} */
            kind: "episode" | "fact" | "instruction" | "preference";
            /** @default [] */
            members: string[];
            model: string;
            /** @default  */
            namespace: string;
            /** @default  */
            only_for: string;
            /** @enum {unknown} */
            origin: "agent" | "extracted" | "user";
            prompt_version: string;
            /**
             * @default
             * @enum {unknown}
             */
            recap: "" | "chat" | "reply";
            sources: components["schemas"]["Source"][];
            /** @enum {unknown} */
            status: "current" | "disputed" | "expired" | "pending" | "superseded";
            subject: string;
            superseded_by: string | null;
            /** @default {} */
            tags: {
                [key: string]: string;
            };
            tenant_id: string;
            text: string;
            /** @default 1 */
            times: number;
            user_id: string;
            valid_from: string;
            valid_to: string | null;
            value: string;
        };
        /**
         * Merged
         * @description A merge is in the log. `applied` says that the stored memories have moved.
         */
        Merged: {
            applied: boolean;
            from_user_id: string;
            tenant_id: string;
            user_id: string;
        };
        MergeUserParameters: {
            from_user_id: string;
            tenant_id: string;
            user_id: string;
            /** @description Answer once it is applied, so that a read sees it. Default: true. */
            wait?: boolean;
        };
        /**
         * Moment
         * @description A day (UTC) on which a memory began or ceased to hold, or on which its event took place.
         */
        Moment: {
            /** @enum {unknown} */
            change: "began" | "ended" | "happened";
            memory_id: string;
            /** Format: date */
            on: string;
            text: string;
        };
        /**
         * Namespaces
         * @description Those in which a user has memories, in order of name. The default one is empty.
         */
        Namespaces: {
            namespaces: string[];
        };
        /**
         * Outcome
         * @description A command is in the log, and will be applied. `applied` says that it has been.
         */
        Outcome: {
            applied: boolean;
            memories: components["schemas"]["Memory"][];
            refused: string[];
        };
        /**
         * Page
         * @description One page of memories. Pass `next` as `cursor` until it is null.
         */
        Page: {
            memories: components["schemas"]["Memory"][];
            next: string | null;
        };
        /** Policy */
        Policy: {
            /** @default null */
            allow_style_instructions: boolean | null;
            /** @default null */
            arbiter_model: string | null;
            /** @default null */
            daily_dollars: number | null;
            /** @default null */
            daily_tokens: number | null;
            /** @default 365 */
            decay_after_days: number;
            /** @default null */
            endpoint: string | null;
            /** @default 1000000 */
            expired_retention_days: number;
            /** @default null */
            extractor: string | null;
            /** @default 90 */
            fold_after_days: number;
            /** @default false */
            gate: boolean;
            /** @default  */
            guidance: string;
            /** @default 900 */
            idle_seconds: number;
            /**
             * @default [
             *       "fact",
             *       "preference",
             *       "episode",
             *       "instruction"
             *     ]
             */
            kinds: ("episode" | "fact" | "instruction" | "preference")[];
            /** @default {} */
            lifetime_days: {
                [key: string]: number;
            };
            /** @default null */
            model: string | null;
            /** @default [] */
            never_store: string[];
            /**
             * @default [
             *       "name",
             *       "home",
             *       "employer",
             *       "job",
             *       "time_zone",
             *       "age",
             *       "birthday",
             *       "relationship_status",
             *       "diet"
             *     ]
             */
            one_value_attributes: string[];
            /**
             * @default wait
             * @enum {unknown}
             */
            over_budget: "builtin" | "wait";
            /** @default false */
            paused: boolean;
            /** @default {} */
            profile: {
                [key: string]: components["schemas"]["ProfileField"];
            };
            /** @default null */
            prompt: string | null;
            /**
             * @default [
             *       "reply",
             *       "chat"
             *     ]
             */
            recaps: ("chat" | "reply")[];
            /** @default false */
            upkeep: boolean;
            /** @default 200 */
            upkeep_calls_per_day: number;
            /** @default 1800 */
            upkeep_quiet_seconds: number;
            /** @default 3600 */
            window_seconds: number;
            /** @default 4000 */
            window_tokens: number;
        };
        /**
         * PolicyChange
         * @description The fields of a policy to set, and those to take from the settings file again. All others stay.
         */
        PolicyChange: {
            /** @description Default: `{}`. */
            set?: Record<string, never>;
            /** @description Default: `[]`. */
            unset?: string[];
        };
        PreviewForgetParameters: {
            /** @description In this group, as the member `user_id`. A tenant's key that names no user acts for the whole group. */
            group?: string | null;
            id: string;
            /** @description `default` names the default one. */
            namespace?: string | null;
            tenant_id: string;
            user_id?: string | null;
        };
        /**
         * Problem
         * @description `reason` is a fixed word for programs, and `detail` a line for people. Neither quotes the request.
         */
        Problem: {
            detail: string;
            reason: string;
        };
        /**
         * ProfileField
         * @description One of a tenant's own attributes.
         */
        ProfileField: {
            /** @default  */
            description: string;
            /** @default false */
            many: boolean;
            /** @default null */
            values: string[] | null;
        };
        ProfileParameters: {
            /** @description Only memories that have one of these attributes. */
            attribute?: string[] | string | null;
            /** @description That group's memories beside the user's, or alone if no `user_id` is given. Repeat it for several. */
            group?: string[] | string | null;
            /** @description Leave out the user's own memories, as for a reply that the whole group will see. Default: false. */
            groups_only?: boolean;
            /** @description Repeat it to read several together. If none is given, the key's own, or else `default`. */
            namespace?: string[] | string | null;
            tenant_id: string;
            user_id?: string | null;
        };
        /** ProfileValue */
        ProfileValue: {
            /** @default false */
            disputed: boolean;
            memory_id: string;
            since: string;
            source: components["schemas"]["Source"];
            value: string;
        };
        /**
         * Published
         * @description Accepted events are in the log. `applied` says that they are in the store or in an open window.
         */
        Published: {
            accepted: number;
            applied: boolean;
            rejected: components["schemas"]["BadEvent"][];
        };
        PublishParameters: {
            /** @description Answer once it is applied, so that a read sees it. Default: false. */
            wait?: boolean;
        };
        /**
         * Receipt
         * @description What an erasure did. Until it is `complete`, places that it has yet to reach are in `remains`.
         */
        Receipt: {
            complete: boolean;
            erased_at: string;
            /** @default [] */
            former_user_ids: string[];
            gone: string[];
            /** @default null */
            group: string | null;
            /** @default [] */
            groups: string[] | null;
            memories: number | null;
            /** @default null */
            namespace: string | null;
            remains: components["schemas"]["Remnant"][];
            tenant_id: string;
            /** @enum {unknown} */
            type: "receipt.v1";
            user_id: string | null;
        };
        RejectParameters: {
            /** @description In this group, as the member `user_id`. A tenant's key that names no user acts for the whole group. */
            group?: string | null;
            id: string;
            /** @description `default` names the default one. */
            namespace?: string | null;
            tenant_id: string;
            user_id?: string | null;
            /** @description Answer once it is applied, so that a read sees it. Default: true. */
            wait?: boolean;
        };
        RememberParameters: {
            /** @description In this group, as the member `user_id`. A tenant's key that names no user acts for the whole group. */
            group?: string | null;
            /** @description `default` names the default one. */
            namespace?: string | null;
            tenant_id: string;
            user_id?: string | null;
            /** @description Answer once it is applied, so that a read sees it. Default: true. */
            wait?: boolean;
        };
        /**
         * Remnant
         * @description A place that may still hold erased text. `until` is null where Afterword cannot know.
         */
        Remnant: {
            note: string;
            place: string;
            until: string | null;
        };
        ResetTenantParameters: {
            tenant_id: string;
        };
        /**
         * ReviewPage
         * @description Memories that wait for approval. A page may be empty and still have a `next`.
         */
        ReviewPage: {
            memories: components["schemas"]["Inspection"][];
            next: string | null;
        };
        ReviewParameters: {
            /** @description The `next` of the page before. */
            cursor?: string | null;
            /** @description The length of a page, at most. Default: 100. */
            limit?: number;
            /** @description `default` names the default one. */
            namespace?: string | null;
            tenant_id: string;
        };
        /** Rise */
        Rise: {
            /** @enum {unknown} */
            figure: "dollars" | "tokens" | "write_amplification";
            trigger: string;
            usual: number;
        };
        /** ScoredMemory */
        ScoredMemory: {
            attribute: string;
            expires_at: string | null;
            /** @default  */
            group: string;
            happened_on: string | null;
            id: string;
            importance: number;
            /** @enum {unknown} */
            kind: "episode" | "fact" | "instruction" | "preference";
            /** @default [] */
            members: string[];
            model: string;
            /** @default  */
            namespace: string;
            /** @default  */
            only_for: string;
            /** @enum {unknown} */
            origin: "agent" | "extracted" | "user";
            prompt_version: string;
            /**
             * @default
             * @enum {unknown}
             */
            recap: "" | "chat" | "reply";
            score: number;
            sources: components["schemas"]["Source"][];
            /** @enum {unknown} */
            status: "current" | "disputed" | "expired" | "pending" | "superseded";
            subject: string;
            superseded_by: string | null;
            /** @default {} */
            tags: {
                [key: string]: string;
            };
            tenant_id: string;
            text: string;
            /** @default 1 */
            times: number;
            user_id: string;
            valid_from: string;
            valid_to: string | null;
            value: string;
        };
        SearchParameters: {
            /** @description Read the candidate that `afterword replay --tenant` built last. It needs the tenant's own key. Default: false. */
            candidate?: boolean;
            /** @description Another name for `tags`. */
            tag?: string[] | string | null;
            tenant_id: string;
            user_id?: string | null;
        };
        /** SearchRequest */
        SearchRequest: {
            /**
             * As Of
             * @description What was true then, instead of now.
             */
            as_of?: string | null;
            /**
             * Attribute
             * @description Only memories that have one of these attributes.
             */
            attribute?: string | string[] | null;
            /**
             * Group
             * @description One or several, as in the query string.
             */
            group?: string | string[] | null;
            /**
             * Groups Only
             * @description Leave out the user's own memories, as for a reply that the whole group will see. Default: `false`.
             */
            groups_only?: boolean;
            /**
             * Hop
             * @description Add memories that name the same entities as the best results. Default: `false`.
             */
            hop?: boolean;
            /** Kinds */
            kinds?: ("fact" | "preference" | "episode" | "instruction")[] | null;
            /**
             * Limit
             * @description Default: `10`.
             */
            limit?: number;
            /**
             * Namespace
             * @description One or several, as in the query string.
             */
            namespace?: string | string[] | null;
            /**
             * Past
             * @description Add superseded and expired memories. Mind each one's `status`. Default: `false`.
             */
            past?: boolean;
            /** Query */
            query: string;
            /** Session Id */
            session_id?: string | null;
            /**
             * Since
             * @description Only what was said from this time or day (UTC).
             */
            since?: string | null;
            /**
             * Tags
             * @description Only memories that have all of these.
             */
            tags?: {
                [key: string]: string | boolean | number;
            } | null;
            /**
             * Until
             * @description Only what was said up to and in this time or day (UTC).
             */
            until?: string | null;
        };
        SetTenantParameters: {
            tenant_id: string;
        };
        /** Source */
        Source: {
            quote: string;
            session_id: string | null;
            /** @default {} */
            tags: {
                [key: string]: string;
            };
            timestamp: string;
            turn_id: string | null;
            /** @default  */
            version: string;
            /** @default 0 */
            zone_minutes: number;
        };
        /**
         * Spend
         * @description What a tenant's model calls have cost on this UTC day, over all workers. A null budget is no limit.
         */
        Spend: {
            daily_dollars: number | null;
            daily_tokens: number | null;
            /** Format: date */
            day: string;
            dollars: number;
            exhausted: boolean;
            /** @enum {unknown} */
            over_budget: "builtin" | "wait";
            /** @default false */
            paused: boolean;
            resets_at: string;
            tenant_id: string;
            tokens: number;
            /** @default [] */
            unpriced_models: string[];
        };
        SpendParameters: {
            tenant_id: string;
        };
        /** Statement */
        Statement: {
            /**
             * Attribute
             * @description With `value`: stated outright, and `content` may be left out.
             */
            attribute?: string | null;
            /**
             * Content
             * @description May also be called `text`, as in a memory.
             */
            content?: string | null;
            /**
             * Origin
             * @description Who states it. Default: `"user"`.
             * @enum {string}
             */
            origin?: "user" | "agent";
            /**
             * Tags
             * @description A correction with none keeps the memory's.
             */
            tags?: {
                [key: string]: string | boolean | number;
            } | null;
            /** Value */
            value?: string | boolean | number | null;
            /**
             * Zone Minutes
             * @description The speaker's offset from UTC, by which "tomorrow" is dated. Default: `0`.
             */
            zone_minutes?: number;
        };
        /** Status */
        Status: {
            /** @default {} */
            backfill_lag: {
                [key: string]: number;
            };
            /** @default 0 */
            backfill_waiting: number;
            claims: number;
            claims_per_memory: number | null;
            commands_refused_by_reason: {
                [key: string]: number;
            };
            dead_lettered: number;
            dead_letters: number;
            dead_letters_by_reason: {
                [key: string]: number;
            };
            /** @default 0 */
            dead_letters_open: number;
            expired_unread: number;
            extracted: number;
            generation: number;
            lag: {
                [key: string]: number;
            };
            /** @default null */
            language_warning: string | null;
            mean_freshness_seconds: number | null;
            model_calls: number;
            model_cost_dollars: number;
            /** @default {} */
            model_token_details: {
                [key: string]: number;
            };
            model_tokens: {
                [key: string]: number;
            };
            open_turns: number;
            open_window_bytes: number;
            open_windows: number;
            operations: {
                [key: string]: number;
            };
            /** @default 0 */
            paid_turns: number;
            per_turn: {
                [key: string]: number;
            };
            refused_by_reason: {
                [key: string]: number;
            };
            rejected: number;
            shares: {
                [key: string]: number;
            };
            skipped: number;
            skipped_by_reason: {
                [key: string]: number;
            };
            store_writes: number;
            turns: number;
            /** @default 0 */
            unread_namespace: number;
            waiting: number;
            waiting_on: {
                [key: string]: string;
            };
            /** @default {} */
            waiting_tenants: {
                [key: string]: string;
            };
            windows: number;
            windows_by_trigger: {
                [key: string]: number;
            };
            write_amplification: number | null;
        };
        StatusParameters: {
            tenant_id: string;
        };
        /**
         * Tenant
         * @description `policy` is the one in force: what the settings file gives, with `changes` laid over it.
         */
        Tenant: {
            changed_at: string | null;
            changed_by: string | null;
            changes: Record<string, never>;
            /** @default {} */
            more_policy: Record<string, never>;
            policy: components["schemas"]["Policy"];
            spend: components["schemas"]["Spend"];
            tenant_id: string;
        };
        TenantParameters: {
            tenant_id: string;
        };
        /**
         * Tenants
         * @description Those that the settings file names, that were added or changed since, or that have spent today.
         */
        Tenants: {
            tenants: components["schemas"]["Tenant"][];
        };
        /**
         * Token
         * @description A bearer token for one user.
         */
        Token: {
            /** @default  */
            actor: string;
            expires_at: string;
            /** @default [] */
            groups: string[];
            /** @default null */
            namespace: string | null;
            tenant_id: string;
            token: string;
            user_id: string;
        };
        /** Trace */
        Trace: {
            generation: number;
            intake_behind: boolean;
            namespace: string;
            /** @default [] */
            other_namespaces: string[];
            session_id: string;
            tenant_id: string;
            turns: components["schemas"]["TracedTurn"][];
            /** @enum {unknown} */
            type: "trace.v1";
            user_id: string;
            windows: components["schemas"]["TracedWindow"][];
        };
        /**
         * TracedCall
         * @description How a window was extracted. The figures of a shared call are those of the whole call.
         */
        TracedCall: {
            completion_tokens: number;
            cost_dollars: number;
            model: string;
            model_calls: number;
            prompt_tokens: number;
            prompt_version: string;
            reused: boolean;
            shared_by: number;
        };
        /** TracedClaim */
        TracedClaim: {
            /** @default null */
            arbiter: ("no" | "topic" | "unanswered" | "yes") | null;
            /** @default null */
            dead_letter_id: string | null;
            /** @default false */
            doubted: boolean;
            explanation: string;
            /** @enum {unknown} */
            fate: "added" | "dead_lettered" | "forget_request" | "held" | "merged" | "refused" | "removed" | "superseding" | "waiting";
            /** @default null */
            memory: components["schemas"]["TracedMemory"] | null;
            /** @default null */
            quote: string | null;
            /** @default null */
            reason: string | null;
            /** @default [] */
            superseded: components["schemas"]["TracedMemory"][];
            /** @default null */
            text: string | null;
        };
        /** TracedMemory */
        TracedMemory: {
            id: string;
            /** @enum {unknown} */
            status: "current" | "disputed" | "expired" | "pending" | "superseded";
            text: string;
        };
        /** TracedTurn */
        TracedTurn: {
            /** @default  */
            author: string;
            /** @default [] */
            claims: components["schemas"]["TracedClaim"][];
            /** @default null */
            dead_letter_id: string | null;
            explanation: string;
            /** @default null */
            reason: string | null;
            /** @default 0 */
            repeats: number;
            role: string;
            /** @enum {unknown} */
            state: "dead_lettered" | "deleted" | "extracted" | "open" | "skipped" | "waiting";
            timestamp: string;
            turn_id: string;
            /** @default [] */
            window_ids: string[];
        };
        /** TracedWindow */
        TracedWindow: {
            /** @default null */
            call: components["schemas"]["TracedCall"] | null;
            id: string;
            /** @default {} */
            refused_by_reason: {
                [key: string]: number;
            };
            sealed_at: string;
            /** @enum {unknown} */
            trigger: "age" | "close" | "edit" | "flush" | "idle" | "size";
            turns: number;
        };
        TraceParameters: {
            /** @description In this group, as the member `user_id`. A tenant's key that names no user acts for the whole group. */
            group?: string | null;
            /** @description `default` names the default one. */
            namespace?: string | null;
            session_id: string;
            tenant_id: string;
            turn_id?: string | null;
            user_id?: string | null;
        };
        /** Usage */
        Usage: {
            days: components["schemas"]["DayUsage"][];
        };
        UsageParameters: {
            /** @description Default: 14. */
            days?: number;
            tenant_id?: string | null;
        };
        /** User */
        User: {
            former_user_ids: string[];
            user_id: string;
        };
        /**
         * UserPage
         * @description In order of id. Pass `next` as `cursor` until it is null.
         */
        UserPage: {
            next: string | null;
            users: components["schemas"]["User"][];
        };
        /**
         * ViewPage
         * @description What is known of an entity or a topic. `id` holds no text, and `name` is safe as a file name.
         */
        ViewPage: {
            /** @default [] */
            aliases: string[];
            /** @default [] */
            before: components["schemas"]["Memory"][];
            complete: boolean;
            /** @default [] */
            disputes: components["schemas"]["Memory"][][];
            id: string;
            /** @enum {unknown} */
            kind: "index" | "organisation" | "person" | "pet" | "place" | "thing" | "topic";
            links: components["schemas"]["Link"][];
            /** @default  */
            markdown: string;
            name: string;
            /** @default [] */
            now: components["schemas"]["Memory"][];
            /** @default [] */
            timeline: components["schemas"]["Moment"][];
            title: string;
        };
        /**
         * ViewPages
         * @description The index, then each page in the index's order.
         */
        ViewPages: {
            pages: components["schemas"]["ViewPage"][];
        };
        /** Work */
        Work: {
            dollars: number;
            model_calls: number;
            store_writes: number;
            tokens: number;
            turns: number;
            windows: number;
            write_amplification: number | null;
        };
    };
    responses: never;
    parameters: never;
    requestBodies: never;
    headers: never;
    pathItems: never;
}
export type $defs = Record<string, never>;
export type operations = Record<string, never>;
