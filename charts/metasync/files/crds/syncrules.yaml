# Generated from src/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: syncrules.metasync.dev
spec:
  group: metasync.dev
  names:
    categories:
    - metasync
    kind: SyncRule
    plural: syncrules
    shortNames:
    - sync
    singular: syncrule
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.summary.source
      name: Source
      type: string
    - jsonPath: .status.summary.targets
      name: Targets
      type: string
    - jsonPath: .status.summary.synced
      name: Synced
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Guarded")].status
      name: Guarded
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Keeps labels and annotations in step inside one namespace, with the rights of a ServiceAccount.
        properties:
          spec:
            description: What to copy, from where to where.
            properties:
              admission:
                description: 'Unset, the operator''s webhook puts back the keys that an update removes. With {}, it also gives new targets their keys before they are stored. With {operations: []}, it does nothing. Only for a ClusterSyncRule, and for targets in the operator''s own cluster.'
                properties:
                  failurePolicy:
                    default: Ignore
                    description: 'For a request that no replica answers within 2 s. Ignore: it goes through, and is repaired afterwards. Fail: it is refused, unless it may be needed to start a replica.'
                    enum:
                    - Ignore
                    - Fail
                    type: string
                  operations:
                    default:
                    - Create
                    - Update
                    description: 'Create: a new target is stored with its keys. Update: no write can take a label or an annotation away. An empty list: nothing.'
                    items:
                      enum:
                      - Create
                      - Update
                      type: string
                    maxItems: 2
                    type: array
                type: object
              adopt:
                description: Patterns of field managers whose keys the rule takes over if it wants them, so that it can also remove them. "*" includes keys without a manager.
                items:
                  maxLength: 128
                  minLength: 1
                  type: string
                maxItems: 16
                type: array
              annotations:
                description: What to write to the target's annotations.
                properties:
                  compute:
                    additionalProperties:
                      maxLength: 4096
                      minLength: 1
                      type: string
                    description: Key to a CEL expression on source, sources, target and request.userInfo. It wins over all but set. A null, or a missing field or key, gives no value.
                    maxProperties: 64
                    type: object
                  defaults:
                    additionalProperties:
                      type: string
                    description: Literal entries for keys to which nothing else gives a value, also for want of a source.
                    maxProperties: 256
                    type: object
                  exclude:
                    description: Patterns of keys to leave out. Wins over include.
                    items:
                      maxLength: 512
                      minLength: 1
                      type: string
                    maxItems: 256
                    type: array
                  from:
                    description: 'Path of a string map on the source, or of a list of {key, value}, of {name, value} or of "key=value". Default: metadata.annotations for `annotations`, else metadata.labels.'
                    maxLength: 512
                    type: string
                    x-kubernetes-validations:
                    - message: 'is not a path: put one dot between keys and none in front, and only a list index or a quoted key in brackets, as in spec.containers[0].image or metadata.labels[''example.com/team'']'
                      rule: self.matches("^([^.\\[\\]'\" ]+|\\['[^']+'\\]|\\[\"[^\"]+\"\\])(\\.[^.\\[\\]'\" ]+|\\[[0-9]+\\]|\\['[^']+'\\]|\\[\"[^\"]+\"\\])*$")
                  include:
                    description: Patterns of the keys to copy; * matches any run of characters. Nothing is copied without it. A system key is copied only by a pattern that spells out its domain.
                    items:
                      maxLength: 512
                      minLength: 1
                      type: string
                    maxItems: 256
                    type: array
                  remove:
                    description: Whole keys that no target should have. Their removal is delayed and limited like any other. One that a manifest or another rule has stays, as a conflict.
                    items:
                      maxLength: 317
                      minLength: 1
                      type: string
                    maxItems: 64
                    type: array
                  rename:
                    description: New names for the selected keys. The first match wins.
                    items:
                      description: A new name for a key.
                      properties:
                        from:
                          description: The key, with at most one *.
                          maxLength: 512
                          minLength: 1
                          pattern: ^[^*]*\*?[^*]*$
                          type: string
                        to:
                          description: Its new name. A * stands for what the * in `from` matched.
                          maxLength: 512
                          minLength: 1
                          pattern: ^[^*]*\*?[^*]*$
                          type: string
                      required:
                      - from
                      - to
                      type: object
                      x-kubernetes-validations:
                      - message: to has a * but from has none
                        rule: self.from.contains('*') || !self.to.contains('*')
                    maxItems: 64
                    type: array
                  replaceInKeys:
                    additionalProperties:
                      maxLength: 16
                      type: string
                    description: 'Characters to replace in the keys after renaming, such as {"/": "_"}.'
                    maxProperties: 32
                    type: object
                  set:
                    additionalProperties:
                      type: string
                    description: Literal entries. They win over the others. Quote numbers and booleans.
                    maxProperties: 256
                    type: object
                  setFrom:
                    additionalProperties:
                      maxLength: 512
                      type: string
                      x-kubernetes-validations:
                      - message: 'is not a path: put one dot between keys and none in front, and only a list index or a quoted key in brackets, as in spec.containers[0].image or metadata.labels[''example.com/team'']'
                        rule: self.matches("^([^.\\[\\]'\" ]+|\\['[^']+'\\]|\\[\"[^\"]+\"\\])(\\.[^.\\[\\]'\" ]+|\\[[0-9]+\\]|\\['[^']+'\\]|\\[\"[^\"]+\"\\])*$")
                    description: Key to the path of one value on the source. An absent value is an absent key.
                    maxProperties: 64
                    type: object
                  transform:
                    description: CEL expressions for each selected entry. They see key, value, source, sources and target.
                    properties:
                      key:
                        description: The entry's new key, before rename. Without a value, the entry is left out.
                        maxLength: 4096
                        minLength: 1
                        type: string
                      value:
                        description: The entry's new value, such as value.lowerAscii(). Without one, the entry is left out.
                        maxLength: 4096
                        minLength: 1
                        type: string
                    type: object
                type: object
              conflictPolicy:
                default: Report
                description: 'What to do about a key that someone else has set to another value. Report: leave it and report a Conflict. Yield: leave it quietly, but undo later edits of a key that the rule has written. TargetWins: as Yield, and a later edit of a label or annotation wins too. Force: overwrite it.'
                enum:
                - Report
                - Yield
                - Force
                - TargetWins
                type: string
              deletionPolicy:
                default: Orphan
                description: 'What happens to the rule''s keys when the rule is deleted. Orphan: they stay. Remove: they go.'
                enum:
                - Remove
                - Orphan
                type: string
              dryRun:
                default: false
                description: Write nothing to targets, and show in status.pendingChanges what would change.
                type: boolean
              fields:
                description: What to write to other string maps and lists of the target, such as cloud tags or a pod template.
                items:
                  description: A mapping onto a string map or list of the target.
                  properties:
                    compute:
                      additionalProperties:
                        maxLength: 4096
                        minLength: 1
                        type: string
                      description: Key to a CEL expression on source, sources, target and request.userInfo. It wins over all but set. A null, or a missing field or key, gives no value.
                      maxProperties: 64
                      type: object
                    defaults:
                      additionalProperties:
                        type: string
                      description: Literal entries for keys to which nothing else gives a value, also for want of a source.
                      maxProperties: 256
                      type: object
                    exclude:
                      description: Patterns of keys to leave out. Wins over include.
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 256
                      type: array
                    format:
                      default: Map
                      description: 'How the field holds its entries. Map. KeyValueList: [{key, value}]. StringList: ["key=value"]. TaintList: [{key, value, effect}], of entries such as gpu: "true:NoSchedule".'
                      enum:
                      - Map
                      - KeyValueList
                      - StringList
                      - TaintList
                      type: string
                    from:
                      description: 'Path of a string map on the source, or of a list of {key, value}, of {name, value} or of "key=value". Default: metadata.annotations for `annotations`, else metadata.labels.'
                      maxLength: 512
                      type: string
                      x-kubernetes-validations:
                      - message: 'is not a path: put one dot between keys and none in front, and only a list index or a quoted key in brackets, as in spec.containers[0].image or metadata.labels[''example.com/team'']'
                        rule: self.matches("^([^.\\[\\]'\" ]+|\\['[^']+'\\]|\\[\"[^\"]+\"\\])(\\.[^.\\[\\]'\" ]+|\\[[0-9]+\\]|\\['[^']+'\\]|\\[\"[^\"]+\"\\])*$")
                    include:
                      description: Patterns of the keys to copy; * matches any run of characters. Nothing is copied without it. A system key is copied only by a pattern that spells out its domain.
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 256
                      type: array
                    keyField:
                      description: 'For KeyValueList, the name of the key''s field. Default: key.'
                      maxLength: 63
                      minLength: 1
                      type: string
                    rename:
                      description: New names for the selected keys. The first match wins.
                      items:
                        description: A new name for a key.
                        properties:
                          from:
                            description: The key, with at most one *.
                            maxLength: 512
                            minLength: 1
                            pattern: ^[^*]*\*?[^*]*$
                            type: string
                          to:
                            description: Its new name. A * stands for what the * in `from` matched.
                            maxLength: 512
                            minLength: 1
                            pattern: ^[^*]*\*?[^*]*$
                            type: string
                        required:
                        - from
                        - to
                        type: object
                        x-kubernetes-validations:
                        - message: to has a * but from has none
                          rule: self.from.contains('*') || !self.to.contains('*')
                      maxItems: 64
                      type: array
                    replaceInKeys:
                      additionalProperties:
                        maxLength: 16
                        type: string
                      description: 'Characters to replace in the keys after renaming, such as {"/": "_"}.'
                      maxProperties: 32
                      type: object
                    rollout:
                      description: 'OnApproval: a change waits until the target has the annotation metasync.dev/allow-rollout, set to always or once. Default: OnApproval inside a pod template, else Always.'
                      enum:
                      - Always
                      - OnApproval
                      type: string
                    set:
                      additionalProperties:
                        type: string
                      description: Literal entries. They win over the others. Quote numbers and booleans.
                      maxProperties: 256
                      type: object
                    setFrom:
                      additionalProperties:
                        maxLength: 512
                        type: string
                        x-kubernetes-validations:
                        - message: 'is not a path: put one dot between keys and none in front, and only a list index or a quoted key in brackets, as in spec.containers[0].image or metadata.labels[''example.com/team'']'
                          rule: self.matches("^([^.\\[\\]'\" ]+|\\['[^']+'\\]|\\[\"[^\"]+\"\\])(\\.[^.\\[\\]'\" ]+|\\[[0-9]+\\]|\\['[^']+'\\]|\\[\"[^\"]+\"\\])*$")
                      description: Key to the path of one value on the source. An absent value is an absent key.
                      maxProperties: 64
                      type: object
                    to:
                      description: Path on the target, such as spec.tags. No list index; not under metadata, status or spec.selector.
                      maxLength: 512
                      type: string
                      x-kubernetes-validations:
                      - message: 'is not a path: put one dot between keys and none in front, and only a list index or a quoted key in brackets, as in spec.containers[0].image or metadata.labels[''example.com/team'']'
                        rule: self.matches("^([^.\\[\\]'\" ]+|\\['[^']+'\\]|\\[\"[^\"]+\"\\])(\\.[^.\\[\\]'\" ]+|\\[[0-9]+\\]|\\['[^']+'\\]|\\[\"[^\"]+\"\\])*$")
                      - message: to cannot be under metadata, status or spec.selector
                        rule: '!self.matches(''^(metadata|status|spec[.]selector|apiVersion|kind)($|[.\\[])'')'
                      - message: to cannot have a list index
                        rule: '!self.matches(''\\[[0-9]+\\]'')'
                    transform:
                      description: CEL expressions for each selected entry. They see key, value, source, sources and target.
                      properties:
                        key:
                          description: The entry's new key, before rename. Without a value, the entry is left out.
                          maxLength: 4096
                          minLength: 1
                          type: string
                        value:
                          description: The entry's new value, such as value.lowerAscii(). Without one, the entry is left out.
                          maxLength: 4096
                          minLength: 1
                          type: string
                      type: object
                    valueField:
                      description: 'For KeyValueList, the name of the value''s field. Default: value.'
                      maxLength: 63
                      minLength: 1
                      type: string
                    whenEmpty:
                      default: Keep
                      description: Once the last entry is gone, Keep leaves an explicit {} or [], and Omit removes the field.
                      enum:
                      - Keep
                      - Omit
                      type: string
                  required:
                  - to
                  type: object
                  x-kubernetes-validations:
                  - message: 'keyField and valueField are only for format: KeyValueList'
                    rule: self.format == 'KeyValueList' || !(has(self.keyField) || has(self.valueField))
                maxItems: 16
                type: array
                x-kubernetes-validations:
                - message: two entries have the same to
                  rule: self.all(a, self.exists_one(b, a.to == b.to))
              labels:
                description: What to write to the target's labels.
                properties:
                  compute:
                    additionalProperties:
                      maxLength: 4096
                      minLength: 1
                      type: string
                    description: Key to a CEL expression on source, sources, target and request.userInfo. It wins over all but set. A null, or a missing field or key, gives no value.
                    maxProperties: 64
                    type: object
                  defaults:
                    additionalProperties:
                      type: string
                    description: Literal entries for keys to which nothing else gives a value, also for want of a source.
                    maxProperties: 256
                    type: object
                  exclude:
                    description: Patterns of keys to leave out. Wins over include.
                    items:
                      maxLength: 512
                      minLength: 1
                      type: string
                    maxItems: 256
                    type: array
                  from:
                    description: 'Path of a string map on the source, or of a list of {key, value}, of {name, value} or of "key=value". Default: metadata.annotations for `annotations`, else metadata.labels.'
                    maxLength: 512
                    type: string
                    x-kubernetes-validations:
                    - message: 'is not a path: put one dot between keys and none in front, and only a list index or a quoted key in brackets, as in spec.containers[0].image or metadata.labels[''example.com/team'']'
                      rule: self.matches("^([^.\\[\\]'\" ]+|\\['[^']+'\\]|\\[\"[^\"]+\"\\])(\\.[^.\\[\\]'\" ]+|\\[[0-9]+\\]|\\['[^']+'\\]|\\[\"[^\"]+\"\\])*$")
                  include:
                    description: Patterns of the keys to copy; * matches any run of characters. Nothing is copied without it. A system key is copied only by a pattern that spells out its domain.
                    items:
                      maxLength: 512
                      minLength: 1
                      type: string
                    maxItems: 256
                    type: array
                  remove:
                    description: Whole keys that no target should have. Their removal is delayed and limited like any other. One that a manifest or another rule has stays, as a conflict.
                    items:
                      maxLength: 317
                      minLength: 1
                      type: string
                    maxItems: 64
                    type: array
                  rename:
                    description: New names for the selected keys. The first match wins.
                    items:
                      description: A new name for a key.
                      properties:
                        from:
                          description: The key, with at most one *.
                          maxLength: 512
                          minLength: 1
                          pattern: ^[^*]*\*?[^*]*$
                          type: string
                        to:
                          description: Its new name. A * stands for what the * in `from` matched.
                          maxLength: 512
                          minLength: 1
                          pattern: ^[^*]*\*?[^*]*$
                          type: string
                      required:
                      - from
                      - to
                      type: object
                      x-kubernetes-validations:
                      - message: to has a * but from has none
                        rule: self.from.contains('*') || !self.to.contains('*')
                    maxItems: 64
                    type: array
                  replaceInKeys:
                    additionalProperties:
                      maxLength: 16
                      type: string
                    description: 'Characters to replace in the keys after renaming, such as {"/": "_"}.'
                    maxProperties: 32
                    type: object
                  set:
                    additionalProperties:
                      type: string
                    description: Literal entries. They win over the others. Quote numbers and booleans.
                    maxProperties: 256
                    type: object
                  setFrom:
                    additionalProperties:
                      maxLength: 512
                      type: string
                      x-kubernetes-validations:
                      - message: 'is not a path: put one dot between keys and none in front, and only a list index or a quoted key in brackets, as in spec.containers[0].image or metadata.labels[''example.com/team'']'
                        rule: self.matches("^([^.\\[\\]'\" ]+|\\['[^']+'\\]|\\[\"[^\"]+\"\\])(\\.[^.\\[\\]'\" ]+|\\[[0-9]+\\]|\\['[^']+'\\]|\\[\"[^\"]+\"\\])*$")
                    description: Key to the path of one value on the source. An absent value is an absent key.
                    maxProperties: 64
                    type: object
                  transform:
                    description: CEL expressions for each selected entry. They see key, value, source, sources and target.
                    properties:
                      key:
                        description: The entry's new key, before rename. Without a value, the entry is left out.
                        maxLength: 4096
                        minLength: 1
                        type: string
                      value:
                        description: The entry's new value, such as value.lowerAscii(). Without one, the entry is left out.
                        maxLength: 4096
                        minLength: 1
                        type: string
                    type: object
                type: object
              limits:
                description: How many targets may lose or change a key within ten minutes. A cause that would pass a limit is held until someone approves it; see status.hold. Removals have a limit even without this field.
                properties:
                  changes:
                    description: 'The most targets on which a value of the rule may change: a number, a percentage such as "10%", or unlimited, which is the default.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: changes must be a number of targets from 0 to 999999999, a percentage from 0% to 100%, or unlimited
                      rule: string(self).matches('^([0-9]{1,9}|([0-9]{1,2}|100)%|unlimited)$')
                  removals:
                    description: 'The most targets that may lose a key: a number, a percentage such as "10%" of the targets that have keys of the rule, or unlimited. With 0, every removal waits. Without it, a removal waits if an edit of the rule or a source that was created again causes it, or if more than 10 targets and more than a quarter of the rule''s lose keys.'
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: removals must be a number of targets from 0 to 999999999, a percentage from 0% to 100%, or unlimited
                      rule: string(self).matches('^([0-9]{1,9}|([0-9]{1,2}|100)%|unlimited)$')
                type: object
              match:
                description: Which source a target takes. Without it, every target takes the object named by `source.name`.
                properties:
                  by:
                    description: 'The target''s source is: Name, the one with the target''s name. Namespace, the Namespace that it lives in. Owner, its nearest owner of the source''s kind. Selector, the one whose spec.selector selects it. Fields, the one for which every pair in `fields` is equal. Self, the target itself. All, every source, merged.'
                    enum:
                    - Name
                    - Namespace
                    - Owner
                    - Selector
                    - Fields
                    - Self
                    - All
                    type: string
                  fields:
                    description: 'With by: Fields, the paths that must be equal. An absent or empty value matches nothing.'
                    items:
                      description: Two paths whose values must be equal.
                      properties:
                        source:
                          description: Path on the source, such as metadata.name. [*] stands for any element of a list.
                          maxLength: 512
                          type: string
                          x-kubernetes-validations:
                          - message: 'is not a path: put one dot between keys and none in front, and only a list index or a quoted key in brackets, as in spec.containers[0].image or metadata.labels[''example.com/team'']'
                            rule: self.matches("^([^.\\[\\]'\" ]+|\\['[^']+'\\]|\\[\"[^\"]+\"\\])(\\.[^.\\[\\]'\" ]+|\\[([0-9]+|[*])\\]|\\['[^']+'\\]|\\[\"[^\"]+\"\\])*$")
                        target:
                          description: Path on the target, such as spec.nodeName or metadata.labels['example.com/node'].
                          maxLength: 512
                          type: string
                          x-kubernetes-validations:
                          - message: 'is not a path: put one dot between keys and none in front, and only a list index or a quoted key in brackets, as in spec.containers[0].image or metadata.labels[''example.com/team'']'
                            rule: self.matches("^([^.\\[\\]'\" ]+|\\['[^']+'\\]|\\[\"[^\"]+\"\\])(\\.[^.\\[\\]'\" ]+|\\[([0-9]+|[*])\\]|\\['[^']+'\\]|\\[\"[^\"]+\"\\])*$")
                      required:
                      - source
                      - target
                      type: object
                    maxItems: 8
                    type: array
                  multiple:
                    description: 'For a target with several candidates. Refuse: it is left as it is, and reported. Merge: it takes the keys of all, and only a key on which they disagree is reported. Default: Refuse, or Merge with by: All.'
                    enum:
                    - Refuse
                    - Merge
                    type: string
                  via:
                    description: 'With by: Owner, the kinds between the target and its source, such as ReplicaSet.'
                    items:
                      description: A kind of owner.
                      properties:
                        apiVersion:
                          description: API version of the kind, such as apps/v1.
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        kind:
                          description: The kind, such as ReplicaSet.
                          maxLength: 63
                          pattern: ^[A-Za-z][-A-Za-z0-9]*$
                          type: string
                      required:
                      - apiVersion
                      - kind
                      type: object
                    maxItems: 8
                    type: array
                required:
                - by
                type: object
                x-kubernetes-validations:
                - message: match.fields is needed when match.by is Fields, and not allowed otherwise
                  rule: (self.by == 'Fields') == (has(self.fields) && size(self.fields) > 0)
                - message: 'match.via is only for match.by: Owner'
                  rule: self.by == 'Owner' || !(has(self.via) && size(self.via) > 0)
                - message: match.multiple cannot be Refuse when match.by is All
                  rule: self.by != 'All' || !has(self.multiple) || self.multiple == 'Merge'
              missingSourcePolicy:
                description: 'For a target without a source. Report: it keeps the keys that it had from its source, and is reported as SourceMissing after removalDelay. Keep: they stay, quietly. Ignore: they go. Default: Report.'
                enum:
                - Report
                - Ignore
                - Keep
                type: string
              priority:
                default: 0
                description: The higher rule wins a key that two rules disagree on.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              removalDelay:
                default: 10s
                description: How long a key must stay unwanted before it is removed, such as 30s or 5m. A fall back to a default waits too. Additions and changes never do.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: removalDelay must be a duration such as 10s, 5m or 1h30m, from 0s to 8760h
                  rule: self.matches('^(0|([0-9]+([.][0-9]+)?(ns|us|ms|s|m|h))+)$') && duration(self) <= duration('8760h')
              serviceAccountName:
                default: metasync
                description: 'SyncRule only: the ServiceAccount of the rule''s namespace whose rights the rule has.'
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              source:
                description: 'The objects to copy from. Leave it out when the rule only has `set`, `compute` and `defaults`, or with `match.by: Self`.'
                properties:
                  apiVersion:
                    description: API version of the kind, such as v1 or apps/v1.
                    maxLength: 317
                    pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  kind:
                    description: The kind, such as Deployment.
                    maxLength: 63
                    pattern: ^[A-Za-z][-A-Za-z0-9]*$
                    type: string
                  kubeConfig:
                    description: The cluster that the objects are in, if not the operator's own. Not for a SyncRule.
                    properties:
                      secretRef:
                        description: A Secret that holds a kubeconfig with inline credentials, or is one of Argo CD's cluster Secrets.
                        properties:
                          key:
                            default: value
                            description: The key in the Secret.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: The Secret's name.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                            type: string
                          namespace:
                            description: 'The Secret''s namespace. Default: the operator''s.'
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - name
                        type: object
                      secretSelector:
                        description: Every such Secret that this selects. Clusters join and leave with their Secrets.
                        properties:
                          key:
                            default: value
                            description: The key in each Secret.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: A pattern of the Secrets' names; * matches any run of characters.
                            maxLength: 253
                            minLength: 1
                            type: string
                          namespace:
                            description: 'The Secrets'' namespace. Default: the operator''s.'
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          selector:
                            description: Only Secrets with these labels.
                            properties:
                              matchExpressions:
                                description: Requirements on labels.
                                items:
                                  description: A requirement on one label.
                                  properties:
                                    key:
                                      description: The label's key.
                                      maxLength: 317
                                      minLength: 1
                                      type: string
                                    operator:
                                      description: In, NotIn, Exists or DoesNotExist.
                                      enum:
                                      - In
                                      - NotIn
                                      - Exists
                                      - DoesNotExist
                                      type: string
                                    values:
                                      description: The values for In and NotIn.
                                      items:
                                        type: string
                                      maxItems: 1024
                                      type: array
                                  required:
                                  - key
                                  - operator
                                  type: object
                                  x-kubernetes-validations:
                                  - message: values is needed for In and NotIn, and not allowed for Exists and DoesNotExist
                                    rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                                maxItems: 64
                                type: array
                              matchLabels:
                                additionalProperties:
                                  type: string
                                description: Labels that must have exactly these values.
                                maxProperties: 64
                                type: object
                            type: object
                        type: object
                        x-kubernetes-validations:
                        - message: secretSelector needs name, selector or both
                          rule: has(self.name) || has(self.selector)
                    type: object
                    x-kubernetes-validations:
                    - message: kubeConfig needs either secretRef or secretSelector
                      rule: has(self.secretRef) != has(self.secretSelector)
                  name:
                    description: Only objects of this name.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: Only objects in this namespace. A namespaced source with neither this nor namespaceSelector is looked for in the target's namespace.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  namespaceSelector:
                    description: Only objects in namespaces with these labels. {} means every namespace.
                    properties:
                      matchExpressions:
                        description: Requirements on labels.
                        items:
                          description: A requirement on one label.
                          properties:
                            key:
                              description: The label's key.
                              maxLength: 317
                              minLength: 1
                              type: string
                            operator:
                              description: In, NotIn, Exists or DoesNotExist.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: The values for In and NotIn.
                              items:
                                type: string
                              maxItems: 1024
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: values is needed for In and NotIn, and not allowed for Exists and DoesNotExist
                            rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        maxItems: 64
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must have exactly these values.
                        maxProperties: 64
                        type: object
                    type: object
                  selector:
                    description: Only objects with these labels.
                    properties:
                      matchExpressions:
                        description: Requirements on labels.
                        items:
                          description: A requirement on one label.
                          properties:
                            key:
                              description: The label's key.
                              maxLength: 317
                              minLength: 1
                              type: string
                            operator:
                              description: In, NotIn, Exists or DoesNotExist.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: The values for In and NotIn.
                              items:
                                type: string
                              maxItems: 1024
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: values is needed for In and NotIn, and not allowed for Exists and DoesNotExist
                            rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        maxItems: 64
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must have exactly these values.
                        maxProperties: 64
                        type: object
                    type: object
                  where:
                    description: Only objects for which this CEL expression on `object` is true.
                    maxLength: 4096
                    minLength: 1
                    type: string
                required:
                - apiVersion
                - kind
                type: object
                x-kubernetes-validations:
                - message: a SyncRule cannot have kubeConfig
                  rule: '!has(self.kubeConfig)'
                - message: a SyncRule cannot have namespaceSelector
                  rule: '!has(self.namespaceSelector)'
              suspend:
                default: false
                description: Write nothing to targets.
                type: boolean
              targets:
                description: The objects to write to. A failing entry does not stop the others.
                items:
                  description: Objects of one kind.
                  properties:
                    apiVersion:
                      description: API version of the kind, such as v1 or apps/v1.
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    kind:
                      description: The kind, such as Deployment.
                      maxLength: 63
                      pattern: ^[A-Za-z][-A-Za-z0-9]*$
                      type: string
                    kubeConfig:
                      description: The cluster that the objects are in, if not the operator's own. Not for a SyncRule.
                      properties:
                        secretRef:
                          description: A Secret that holds a kubeconfig with inline credentials, or is one of Argo CD's cluster Secrets.
                          properties:
                            key:
                              default: value
                              description: The key in the Secret.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The Secret's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                            namespace:
                              description: 'The Secret''s namespace. Default: the operator''s.'
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          type: object
                        secretSelector:
                          description: Every such Secret that this selects. Clusters join and leave with their Secrets.
                          properties:
                            key:
                              default: value
                              description: The key in each Secret.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: A pattern of the Secrets' names; * matches any run of characters.
                              maxLength: 253
                              minLength: 1
                              type: string
                            namespace:
                              description: 'The Secrets'' namespace. Default: the operator''s.'
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            selector:
                              description: Only Secrets with these labels.
                              properties:
                                matchExpressions:
                                  description: Requirements on labels.
                                  items:
                                    description: A requirement on one label.
                                    properties:
                                      key:
                                        description: The label's key.
                                        maxLength: 317
                                        minLength: 1
                                        type: string
                                      operator:
                                        description: In, NotIn, Exists or DoesNotExist.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        type: string
                                      values:
                                        description: The values for In and NotIn.
                                        items:
                                          type: string
                                        maxItems: 1024
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                    x-kubernetes-validations:
                                    - message: values is needed for In and NotIn, and not allowed for Exists and DoesNotExist
                                      rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                                  maxItems: 64
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: Labels that must have exactly these values.
                                  maxProperties: 64
                                  type: object
                              type: object
                          type: object
                          x-kubernetes-validations:
                          - message: secretSelector needs name, selector or both
                            rule: has(self.name) || has(self.selector)
                      type: object
                      x-kubernetes-validations:
                      - message: kubeConfig needs either secretRef or secretSelector
                        rule: has(self.secretRef) != has(self.secretSelector)
                    name:
                      description: Only objects of this name.
                      maxLength: 253
                      minLength: 1
                      type: string
                    namespace:
                      description: Only objects in this namespace. A namespaced source with neither this nor namespaceSelector is looked for in the target's namespace.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    namespaceSelector:
                      description: Only objects in namespaces with these labels. {} means every namespace.
                      properties:
                        matchExpressions:
                          description: Requirements on labels.
                          items:
                            description: A requirement on one label.
                            properties:
                              key:
                                description: The label's key.
                                maxLength: 317
                                minLength: 1
                                type: string
                              operator:
                                description: In, NotIn, Exists or DoesNotExist.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: The values for In and NotIn.
                                items:
                                  type: string
                                maxItems: 1024
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: values is needed for In and NotIn, and not allowed for Exists and DoesNotExist
                              rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                          maxItems: 64
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must have exactly these values.
                          maxProperties: 64
                          type: object
                      type: object
                    selector:
                      description: Only objects with these labels.
                      properties:
                        matchExpressions:
                          description: Requirements on labels.
                          items:
                            description: A requirement on one label.
                            properties:
                              key:
                                description: The label's key.
                                maxLength: 317
                                minLength: 1
                                type: string
                              operator:
                                description: In, NotIn, Exists or DoesNotExist.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: The values for In and NotIn.
                                items:
                                  type: string
                                maxItems: 1024
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: values is needed for In and NotIn, and not allowed for Exists and DoesNotExist
                              rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                          maxItems: 64
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must have exactly these values.
                          maxProperties: 64
                          type: object
                      type: object
                    where:
                      description: Only objects for which this CEL expression on `object` is true.
                      maxLength: 4096
                      minLength: 1
                      type: string
                  required:
                  - apiVersion
                  - kind
                  type: object
                  x-kubernetes-validations:
                  - message: a SyncRule cannot have kubeConfig
                    rule: '!has(self.kubeConfig)'
                  - message: a SyncRule cannot have namespaceSelector
                    rule: '!has(self.namespaceSelector)'
                maxItems: 32
                minItems: 1
                type: array
            required:
            - targets
            type: object
            x-kubernetes-validations:
            - message: 'the rule writes nothing: labels, annotations or fields needs include, set, setFrom, compute, defaults or remove'
              rule: ((has(self.labels) && ((has(self.labels.include) && size(self.labels.include) > 0) || (has(self.labels.setFrom) && size(self.labels.setFrom) > 0) || (has(self.labels.set) && size(self.labels.set) > 0) || (has(self.labels.compute) && size(self.labels.compute) > 0) || (has(self.labels.defaults) && size(self.labels.defaults) > 0))) || (has(self.annotations) && ((has(self.annotations.include) && size(self.annotations.include) > 0) || (has(self.annotations.setFrom) && size(self.annotations.setFrom) > 0) || (has(self.annotations.set) && size(self.annotations.set) > 0) || (has(self.annotations.compute) && size(self.annotations.compute) > 0) || (has(self.annotations.defaults) && size(self.annotations.defaults) > 0))) || (has(self.fields) && self.fields.exists(f, (has(f.include) && size(f.include) > 0) || (has(f.setFrom) && size(f.setFrom) > 0) || (has(f.set) && size(f.set) > 0) || (has(f.compute) && size(f.compute) > 0) || (has(f.defaults) && size(f.defaults) > 0)))) || (has(self.labels) && (has(self.labels.remove) && size(self.labels.remove) > 0)) || (has(self.annotations) && (has(self.annotations.remove) && size(self.annotations.remove) > 0))
            - message: source is needed, unless match.by is Self or the rule only has set, compute and defaults
              rule: has(self.source) || (has(self.match) && self.match.by == 'Self') || !(has(self.match) || ((has(self.labels) && ((has(self.labels.include) && size(self.labels.include) > 0) || (has(self.labels.setFrom) && size(self.labels.setFrom) > 0))) || (has(self.annotations) && ((has(self.annotations.include) && size(self.annotations.include) > 0) || (has(self.annotations.setFrom) && size(self.annotations.setFrom) > 0))) || (has(self.fields) && self.fields.exists(f, (has(f.include) && size(f.include) > 0) || (has(f.setFrom) && size(f.setFrom) > 0)))))
            - message: source must be left out when match.by is Self
              rule: '!(has(self.source) && (has(self.match) && self.match.by == ''Self''))'
            - message: source.name is needed when match is left out
              rule: '!has(self.source) || has(self.match) || has(self.source.name)'
            - message: source must be v1 Namespace when match.by is Namespace
              rule: '!has(self.source) || !(has(self.match) && self.match.by == ''Namespace'') || (self.source.apiVersion == ''v1'' && self.source.kind == ''Namespace'')'
            - message: from and setFrom cannot read a Secret's data or stringData
              rule: '!(has(self.source) && self.source.apiVersion == ''v1'' && self.source.kind == ''Secret'' && ((has(self.labels) && ((has(self.labels.from) && self.labels.from.matches(''^(data|stringData)($|[.\\[])'')) || (has(self.labels.setFrom) && self.labels.setFrom.exists(k, self.labels.setFrom[k].matches(''^(data|stringData)($|[.\\[])''))))) || (has(self.annotations) && ((has(self.annotations.from) && self.annotations.from.matches(''^(data|stringData)($|[.\\[])'')) || (has(self.annotations.setFrom) && self.annotations.setFrom.exists(k, self.annotations.setFrom[k].matches(''^(data|stringData)($|[.\\[])''))))) || (has(self.fields) && self.fields.exists(f, (has(f.from) && f.from.matches(''^(data|stringData)($|[.\\[])'')) || (has(f.setFrom) && f.setFrom.exists(k, f.setFrom[k].matches(''^(data|stringData)($|[.\\[])'')))))))'
            - message: fields cannot write a Secret's data or stringData
              rule: '!(has(self.fields) && self.targets.exists(t, t.apiVersion == ''v1'' && t.kind == ''Secret'') && self.fields.exists(f, f.to.matches(''^(data|stringData)($|[.\\[])'')))'
            - message: only a ClusterSyncRule can have admission
              rule: '!has(self.admission)'
          status:
            default:
              observedGeneration: -1
            description: What the rule has done, and what it could not do.
            properties:
              approvedHolds:
                description: Other holds that were approved, and are not done yet. At most 4.
                items:
                  description: Removals and changes that wait for approval.
                  properties:
                    allowedChanges:
                      description: What was left of limits.changes when it was passed.
                      format: int64
                      type: integer
                    allowedRemovals:
                      description: What was left of limits.removals when the removals were put on hold.
                      format: int64
                      type: integer
                    approved:
                      description: It has been approved, and the counts say what is left to do.
                      type: boolean
                    baseline:
                      default: 0
                      description: The id changes when removals and changes together reach twice this number.
                      format: int64
                      type: integer
                    causes:
                      description: What would take them away.
                      items:
                        enum:
                        - RuleDeleted
                        - RuleEdited
                        - SourceRecreated
                        - SourceGone
                        - TargetUnselected
                        - SourceChanged
                        - KeyRetired
                        type: string
                      type: array
                    changes:
                      description: Targets on which a value would change.
                      format: int64
                      type: integer
                    digests:
                      description: What an approval covers, in a form that shows no value.
                      properties:
                        changes:
                          description: Of the targets on which a value would change.
                          type: string
                        keys:
                          description: Of the keys.
                          type: string
                        pairs:
                          description: For each target that has only some of those keys and values, pairs of its digest and one of theirs.
                          type: string
                        removals:
                          description: Of the targets that would lose a key.
                          type: string
                        salt:
                          description: It goes into the digest of each value.
                          type: string
                        values:
                          description: Of the new values.
                          type: string
                      type: object
                    generation:
                      default: 0
                      description: The generation of the spec that the id is for.
                      format: int64
                      type: integer
                    id:
                      description: The value of the annotation metasync.dev/approve that releases this hold.
                      type: string
                    keys:
                      description: The keys concerned. At most 64.
                      items:
                        description: A key that is on hold.
                        properties:
                          action:
                            description: Change or Remove.
                            enum:
                            - Add
                            - Change
                            - Remove
                            type: string
                          key:
                            description: The key concerned.
                            type: string
                          path:
                            description: The map or list concerned.
                            type: string
                        required:
                        - action
                        - key
                        - path
                        type: object
                      type: array
                    keysDigest:
                      default: ''
                      description: A digest of all the keys concerned.
                      type: string
                    limits:
                      description: The limits that those two are of.
                      type: string
                    removals:
                      description: Targets that would lose a key.
                      format: int64
                      type: integer
                    valueDigests:
                      description: Short digests of the new values, in a hold that has no digests.
                      items:
                        type: string
                      type: array
                  required:
                  - changes
                  - id
                  - removals
                  type: object
                type: array
              checked:
                description: The spec and the sources that are known to remove no key by accident.
                properties:
                  except:
                    description: Digests of the targets, and of the kinds in a cluster, that have yet to be checked against it.
                    type: string
                  sourceKeys:
                    description: Digests of the keys that sources have been seen with since they were created again.
                    type: string
                  sourceServers:
                    description: Digests of the Secrets that sources are read through, each with that of the server to which it led.
                    type: string
                  sourcesUntil:
                    description: A source that is no younger is taken to be the one that a key came from, if the key's record names no uid.
                    format: date-time
                    type: string
                  spec:
                    description: A digest of the source, targets and mappings. Absent while their last edit may still remove a key.
                    type: string
                  targetServers:
                    description: The same for each kind of target in another cluster.
                    type: string
                type: object
              clusters:
                description: The clusters that the rule's secretSelectors select.
                properties:
                  selected:
                    description: How many there are.
                    format: int64
                    type: integer
                  unavailable:
                    description: Those in which the rule cannot read what it needs. The Ready condition names them.
                    format: int64
                    type: integer
                required:
                - selected
                - unavailable
                type: object
              conditions:
                description: Ready and Guarded are always there; Reconciling and Stalled only while true.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              fleetInventory:
                description: The same for the clusters of a secretSelector. Those that have the same entries are listed together.
                items:
                  description: Clusters that may hold keys of the rule in the same places.
                  properties:
                    entries:
                      description: The places in each cluster.
                      items:
                        description: A place that may hold keys of the rule.
                        properties:
                          apiVersion:
                            description: API version of the targets.
                            type: string
                          kind:
                            description: Kind of the targets.
                            type: string
                          kubeConfig:
                            description: Their cluster, if not the operator's own.
                            properties:
                              secretRef:
                                description: The Secret that holds its credentials.
                                properties:
                                  key:
                                    default: value
                                    description: The key in the Secret.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  name:
                                    description: The Secret's name.
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                                    type: string
                                  namespace:
                                    description: 'The Secret''s namespace. Default: the operator''s.'
                                    maxLength: 63
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                    type: string
                                required:
                                - name
                                type: object
                            required:
                            - secretRef
                            type: object
                          namespace:
                            description: Their namespace, if the rule is confined to one.
                            type: string
                          writes:
                            description: The keys that may have been written there.
                            items:
                              description: The part of a mapping that decides which keys it writes, and where. It holds no values.
                              properties:
                                exclude:
                                  description: As in the mapping.
                                  items:
                                    type: string
                                  type: array
                                format:
                                  description: As in spec.fields.
                                  enum:
                                  - Map
                                  - KeyValueList
                                  - StringList
                                  - TaintList
                                  type: string
                                include:
                                  description: As in the mapping.
                                  items:
                                    type: string
                                  type: array
                                keyField:
                                  description: As in spec.fields.
                                  type: string
                                keys:
                                  description: The keys of set, setFrom, compute and defaults.
                                  items:
                                    type: string
                                  type: array
                                path:
                                  description: The map or list written to.
                                  type: string
                                rename:
                                  description: As in the mapping.
                                  items:
                                    description: A new name for a key.
                                    properties:
                                      from:
                                        description: The key, with at most one *.
                                        maxLength: 512
                                        minLength: 1
                                        pattern: ^[^*]*\*?[^*]*$
                                        type: string
                                      to:
                                        description: Its new name. A * stands for what the * in `from` matched.
                                        maxLength: 512
                                        minLength: 1
                                        pattern: ^[^*]*\*?[^*]*$
                                        type: string
                                    required:
                                    - from
                                    - to
                                    type: object
                                  type: array
                                replaceInKeys:
                                  additionalProperties:
                                    type: string
                                  description: As in the mapping.
                                  type: object
                                rollout:
                                  description: As in spec.fields.
                                  enum:
                                  - Always
                                  - OnApproval
                                  type: string
                                transformsKeys:
                                  description: The mapping has transform.key, which may make any key.
                                  type: boolean
                                valueField:
                                  description: As in spec.fields.
                                  type: string
                                whenEmpty:
                                  description: As in spec.fields.
                                  enum:
                                  - Keep
                                  - Omit
                                  type: string
                              required:
                              - path
                              type: object
                            type: array
                        required:
                        - apiVersion
                        - kind
                        - writes
                        type: object
                      type: array
                    key:
                      description: The key in those.
                      type: string
                    namespace:
                      description: The namespace of their Secrets.
                      type: string
                    secrets:
                      description: The names of those.
                      items:
                        type: string
                      type: array
                  required:
                  - entries
                  - key
                  - namespace
                  - secrets
                  type: object
                type: array
              hold:
                description: What waits for approval, or else what was approved last and is not done yet.
                properties:
                  allowedChanges:
                    description: What was left of limits.changes when it was passed.
                    format: int64
                    type: integer
                  allowedRemovals:
                    description: What was left of limits.removals when the removals were put on hold.
                    format: int64
                    type: integer
                  approved:
                    description: It has been approved, and the counts say what is left to do.
                    type: boolean
                  baseline:
                    default: 0
                    description: The id changes when removals and changes together reach twice this number.
                    format: int64
                    type: integer
                  causes:
                    description: What would take them away.
                    items:
                      enum:
                      - RuleDeleted
                      - RuleEdited
                      - SourceRecreated
                      - SourceGone
                      - TargetUnselected
                      - SourceChanged
                      - KeyRetired
                      type: string
                    type: array
                  changes:
                    description: Targets on which a value would change.
                    format: int64
                    type: integer
                  digests:
                    description: What an approval covers, in a form that shows no value.
                    properties:
                      changes:
                        description: Of the targets on which a value would change.
                        type: string
                      keys:
                        description: Of the keys.
                        type: string
                      pairs:
                        description: For each target that has only some of those keys and values, pairs of its digest and one of theirs.
                        type: string
                      removals:
                        description: Of the targets that would lose a key.
                        type: string
                      salt:
                        description: It goes into the digest of each value.
                        type: string
                      values:
                        description: Of the new values.
                        type: string
                    type: object
                  generation:
                    default: 0
                    description: The generation of the spec that the id is for.
                    format: int64
                    type: integer
                  id:
                    description: The value of the annotation metasync.dev/approve that releases this hold.
                    type: string
                  keys:
                    description: The keys concerned. At most 64.
                    items:
                      description: A key that is on hold.
                      properties:
                        action:
                          description: Change or Remove.
                          enum:
                          - Add
                          - Change
                          - Remove
                          type: string
                        key:
                          description: The key concerned.
                          type: string
                        path:
                          description: The map or list concerned.
                          type: string
                      required:
                      - action
                      - key
                      - path
                      type: object
                    type: array
                  keysDigest:
                    default: ''
                    description: A digest of all the keys concerned.
                    type: string
                  limits:
                    description: The limits that those two are of.
                    type: string
                  removals:
                    description: Targets that would lose a key.
                    format: int64
                    type: integer
                  valueDigests:
                    description: Short digests of the new values, in a hold that has no digests.
                    items:
                      type: string
                    type: array
                required:
                - changes
                - id
                - removals
                type: object
              inventory:
                description: Where and what the rule writes or once wrote, so that it can clean up after an edit or a restart.
                items:
                  description: A place that may hold keys of the rule.
                  properties:
                    apiVersion:
                      description: API version of the targets.
                      type: string
                    kind:
                      description: Kind of the targets.
                      type: string
                    kubeConfig:
                      description: Their cluster, if not the operator's own.
                      properties:
                        secretRef:
                          description: The Secret that holds its credentials.
                          properties:
                            key:
                              default: value
                              description: The key in the Secret.
                              maxLength: 253
                              minLength: 1
                              type: string
                            name:
                              description: The Secret's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                              type: string
                            namespace:
                              description: 'The Secret''s namespace. Default: the operator''s.'
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          type: object
                      required:
                      - secretRef
                      type: object
                    namespace:
                      description: Their namespace, if the rule is confined to one.
                      type: string
                    writes:
                      description: The keys that may have been written there.
                      items:
                        description: The part of a mapping that decides which keys it writes, and where. It holds no values.
                        properties:
                          exclude:
                            description: As in the mapping.
                            items:
                              type: string
                            type: array
                          format:
                            description: As in spec.fields.
                            enum:
                            - Map
                            - KeyValueList
                            - StringList
                            - TaintList
                            type: string
                          include:
                            description: As in the mapping.
                            items:
                              type: string
                            type: array
                          keyField:
                            description: As in spec.fields.
                            type: string
                          keys:
                            description: The keys of set, setFrom, compute and defaults.
                            items:
                              type: string
                            type: array
                          path:
                            description: The map or list written to.
                            type: string
                          rename:
                            description: As in the mapping.
                            items:
                              description: A new name for a key.
                              properties:
                                from:
                                  description: The key, with at most one *.
                                  maxLength: 512
                                  minLength: 1
                                  pattern: ^[^*]*\*?[^*]*$
                                  type: string
                                to:
                                  description: Its new name. A * stands for what the * in `from` matched.
                                  maxLength: 512
                                  minLength: 1
                                  pattern: ^[^*]*\*?[^*]*$
                                  type: string
                              required:
                              - from
                              - to
                              type: object
                            type: array
                          replaceInKeys:
                            additionalProperties:
                              type: string
                            description: As in the mapping.
                            type: object
                          rollout:
                            description: As in spec.fields.
                            enum:
                            - Always
                            - OnApproval
                            type: string
                          transformsKeys:
                            description: The mapping has transform.key, which may make any key.
                            type: boolean
                          valueField:
                            description: As in spec.fields.
                            type: string
                          whenEmpty:
                            description: As in spec.fields.
                            enum:
                            - Keep
                            - Omit
                            type: string
                        required:
                        - path
                        type: object
                      type: array
                  required:
                  - apiVersion
                  - kind
                  - writes
                  type: object
                type: array
              limitBase:
                description: 'What a share in a limit is of: the targets that had keys of the rule before any loss that now waits.'
                format: int64
                type: integer
              observedGeneration:
                description: The generation of the spec that this status is about.
                format: int64
                type: integer
              pendingChanges:
                description: Changes held back by a dry run, the removal delay, a limit or a missing approval. At most 20.
                items:
                  description: A change that waits.
                  properties:
                    action:
                      description: Add, Change or Remove.
                      enum:
                      - Add
                      - Change
                      - Remove
                      type: string
                    key:
                      description: The key concerned.
                      type: string
                    object:
                      description: A target.
                      properties:
                        apiVersion:
                          description: Its API version.
                          type: string
                        cluster:
                          description: The namespace and name of the kubeconfig Secret, for an object in another cluster.
                          type: string
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: Its name.
                          type: string
                        namespace:
                          description: Its namespace.
                          type: string
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                    path:
                      description: The map or list concerned.
                      type: string
                  required:
                  - action
                  - key
                  - object
                  - path
                  type: object
                type: array
              pendingTotals:
                description: How many keys are behind pendingChanges, all of them. Absent if there are none.
                properties:
                  add:
                    description: Keys to add.
                    format: int64
                    type: integer
                  change:
                    description: Keys whose value is to change.
                    format: int64
                    type: integer
                  remove:
                    description: Keys to remove.
                    format: int64
                    type: integer
                required:
                - add
                - change
                - remove
                type: object
              problems:
                description: What could not be done. At most 20, in a stable order.
                items:
                  description: Something that could not be done to a target.
                  properties:
                    key:
                      description: The key concerned.
                      type: string
                    message:
                      description: What is wrong, and what to do.
                      type: string
                    object:
                      description: A target.
                      properties:
                        apiVersion:
                          description: Its API version.
                          type: string
                        cluster:
                          description: The namespace and name of the kubeconfig Secret, for an object in another cluster.
                          type: string
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: Its name.
                          type: string
                        namespace:
                          description: Its namespace.
                          type: string
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                    path:
                      description: The map or list concerned.
                      type: string
                    reason:
                      description: One of the reasons of the Ready condition.
                      type: string
                  required:
                  - message
                  - object
                  - reason
                  type: object
                type: array
              recentLosses:
                description: What counts against spec.limits, by minute. An entry counts for ten minutes after the end of its own.
                items:
                  description: What counts against spec.limits from one minute.
                  properties:
                    changeDigests:
                      description: The same for those on which a value changed.
                      type: string
                    changes:
                      description: Targets on which a value changed without approval.
                      format: int64
                      type: integer
                    minute:
                      description: The start of the minute.
                      format: date-time
                      type: string
                    removalDigests:
                      description: Digests of the targets that lost a key, so that each counts once.
                      type: string
                    removals:
                      description: Targets that lost a key without approval.
                      format: int64
                      type: integer
                  required:
                  - changes
                  - minute
                  - removals
                  type: object
                type: array
              skippedKeys:
                description: System keys that a wildcard passed over. At most 20.
                items:
                  type: string
                type: array
              sourceClusters:
                description: The selected Secrets, as namespace/name, in whose clusters the rule has looked for sources.
                items:
                  type: string
                type: array
              summary:
                description: The columns of kubectl get.
                properties:
                  source:
                    description: The source's kind.
                    type: string
                  synced:
                    description: Targets in step, out of those matched, then any keys that wait for their removal, and any clusters that are unavailable.
                    type: string
                  targets:
                    description: The targets' kinds.
                    type: string
                required:
                - source
                - synced
                - targets
                type: object
              targets:
                description: How many targets are in which state. Synced, pending, failed and withoutSource add up to matched.
                properties:
                  failed:
                    description: Targets with a problem.
                    format: int64
                    type: integer
                  incomplete:
                    default: 0
                    description: Targets that lack a key which the rule names in full. They are among the other counts too.
                    format: int64
                    type: integer
                  matched:
                    description: Targets that the rule selects.
                    format: int64
                    type: integer
                  pending:
                    description: Targets with a change still to come.
                    format: int64
                    type: integer
                  synced:
                    description: Targets that are in step.
                    format: int64
                    type: integer
                  withoutSource:
                    description: Targets for which there is no source.
                    format: int64
                    type: integer
                required:
                - failed
                - matched
                - pending
                - synced
                - withoutSource
                type: object
              warnings:
                description: Patterns, paths and expressions that give nothing on any source, and managers that keep wanted keys. At most 20.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
