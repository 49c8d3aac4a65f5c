# Pods as the first release left them on a node of four cores, less the fields that Usher does not read.
- metadata:
    name: soft-0
    labels: {yunikorn.apache.org/app-id: soft, yunikorn.apache.org/queue: root.a}
    annotations: {kube-usher/application: soft, kube-usher/gang-deadline: '1798518106.951', kube-usher/gang-outcome: dissolved,
      kube-usher/originator: 'true', kube-usher/queue: root.a, kube-usher/submitted: '1798518105.0', kube-usher/user: '{"user":"nobody","groups":["nobody"]}',
      kube-usher/wake: cdde7f478208, yunikorn.apache.org/schedulingPolicyParameters: placeholderTimeoutInSeconds=1
        gangSchedulingStyle=Soft, yunikorn.apache.org/task-group-name: w, yunikorn.apache.org/task-groups: '[{"name":
        "w", "minMember": 2, "minResource": {"cpu": "1"}}]'}
  spec:
    schedulerName: yunikorn
    nodeName: n
    containers:
    - name: main
      image: pause
      resources:
        requests: {cpu: '1'}
- metadata:
    name: soft-1
    labels: {yunikorn.apache.org/app-id: soft, yunikorn.apache.org/queue: root.a}
    annotations: {kube-usher/gang-outcome: dissolved, yunikorn.apache.org/schedulingPolicyParameters: placeholderTimeoutInSeconds=1
        gangSchedulingStyle=Soft, yunikorn.apache.org/task-group-name: w, yunikorn.apache.org/task-groups: '[{"name":
        "w", "minMember": 2, "minResource": {"cpu": "1"}}]'}
  spec:
    schedulerName: yunikorn
    containers:
    - name: main
      image: pause
      resources:
        requests: {cpu: '1'}
- metadata:
    name: started
    labels: {yunikorn.apache.org/app-id: started, yunikorn.apache.org/queue: root.a}
    annotations: {kube-usher/application: started, kube-usher/gang-deadline: '1798518705.489', kube-usher/gang-outcome: started,
      kube-usher/originator: 'true', kube-usher/queue: root.a, kube-usher/submitted: '1798518104.0', kube-usher/user: '{"user":"nobody","groups":["nobody"]}',
      kube-usher/wake: f0600066360e, yunikorn.apache.org/schedulingPolicyParameters: placeholderTimeoutInSeconds=600
        gangSchedulingStyle=Soft, yunikorn.apache.org/task-group-name: driver, yunikorn.apache.org/task-groups: '[{"name":
        "driver", "minMember": 1, "minResource": {"cpu": "1"}}, {"name": "w", "minMember": 2, "minResource": {"cpu":
        "1"}}]'}
  spec:
    schedulerName: yunikorn
    nodeName: n
    containers:
    - name: main
      image: pause
      resources:
        requests: {cpu: '1'}
- metadata:
    name: waiting
    labels: {yunikorn.apache.org/app-id: waiting, yunikorn.apache.org/queue: root.a}
    annotations: {kube-usher/gang-deadline: '1798518709.399', yunikorn.apache.org/schedulingPolicyParameters: placeholderTimeoutInSeconds=600
        gangSchedulingStyle=Hard, yunikorn.apache.org/task-group-name: driver, yunikorn.apache.org/task-groups: '[{"name":
        "driver", "minMember": 1, "minResource": {"cpu": "1"}}, {"name": "w", "minMember": 2, "minResource": {"cpu":
        "1"}}]'}
  spec:
    schedulerName: yunikorn
    containers:
    - name: main
      image: pause
      resources:
        requests: {cpu: '1'}
- metadata:
    name: tg-started-w-b849d7a351
    labels: {yunikorn.apache.org/app-id: started, yunikorn.apache.org/queue: root.a}
    annotations: {internal.yunikorn.apache.org/placeholder: 'true', kube-usher/application: started, kube-usher/gang-deadline: '1798518705.4887896',
      kube-usher/originator: 'false', kube-usher/queue: root.a, kube-usher/submitted: '1798518104.0', kube-usher/user: '{"user":"nobody","groups":["nobody"]}',
      yunikorn.apache.org/app-id: started, yunikorn.apache.org/queue: root.a, yunikorn.apache.org/schedulingPolicyParameters: placeholderTimeoutInSeconds=600
        gangSchedulingStyle=Soft, yunikorn.apache.org/task-group-name: w, yunikorn.apache.org/task-groups: '[{"name":
        "driver", "minMember": 1, "minResource": {"cpu": "1"}}, {"name": "w", "minMember": 2, "minResource": {"cpu":
        "1"}}]'}
    ownerReferences:
    - {apiVersion: v1, kind: Pod, name: started, controller: false, blockOwnerDeletion: false}
  spec:
    schedulerName: yunikorn
    nodeName: n
    terminationGracePeriodSeconds: 0
    containers:
    - name: pause
      image: pause
      resources:
        requests: {cpu: '1'}
- metadata:
    name: tg-started-w-f474f814b8
    labels: {yunikorn.apache.org/app-id: started, yunikorn.apache.org/queue: root.a}
    annotations: {internal.yunikorn.apache.org/placeholder: 'true', kube-usher/application: started, kube-usher/gang-deadline: '1798518705.4887896',
      kube-usher/originator: 'false', kube-usher/queue: root.a, kube-usher/submitted: '1798518104.0', kube-usher/user: '{"user":"nobody","groups":["nobody"]}',
      yunikorn.apache.org/app-id: started, yunikorn.apache.org/queue: root.a, yunikorn.apache.org/schedulingPolicyParameters: placeholderTimeoutInSeconds=600
        gangSchedulingStyle=Soft, yunikorn.apache.org/task-group-name: w, yunikorn.apache.org/task-groups: '[{"name":
        "driver", "minMember": 1, "minResource": {"cpu": "1"}}, {"name": "w", "minMember": 2, "minResource": {"cpu":
        "1"}}]'}
    ownerReferences:
    - {apiVersion: v1, kind: Pod, name: started, controller: false, blockOwnerDeletion: false}
  spec:
    schedulerName: yunikorn
    nodeName: n
    terminationGracePeriodSeconds: 0
    containers:
    - name: pause
      image: pause
      resources:
        requests: {cpu: '1'}
- metadata:
    name: tg-waiting-w-4e43e77336
    labels: {yunikorn.apache.org/app-id: waiting, yunikorn.apache.org/queue: root.a}
    annotations: {internal.yunikorn.apache.org/placeholder: 'true', kube-usher/gang-deadline: '1798518709.398548',
      yunikorn.apache.org/app-id: waiting, yunikorn.apache.org/queue: root.a, yunikorn.apache.org/schedulingPolicyParameters: placeholderTimeoutInSeconds=600
        gangSchedulingStyle=Hard, yunikorn.apache.org/task-group-name: w, yunikorn.apache.org/task-groups: '[{"name":
        "driver", "minMember": 1, "minResource": {"cpu": "1"}}, {"name": "w", "minMember": 2, "minResource": {"cpu":
        "1"}}]'}
    ownerReferences:
    - {apiVersion: v1, kind: Pod, name: waiting, controller: false, blockOwnerDeletion: false}
  spec:
    schedulerName: yunikorn
    terminationGracePeriodSeconds: 0
    containers:
    - name: pause
      image: pause
      resources:
        requests: {cpu: '1'}
- metadata:
    name: tg-waiting-w-4f869663ab
    labels: {yunikorn.apache.org/app-id: waiting, yunikorn.apache.org/queue: root.a}
    annotations: {internal.yunikorn.apache.org/placeholder: 'true', kube-usher/gang-deadline: '1798518709.398548',
      yunikorn.apache.org/app-id: waiting, yunikorn.apache.org/queue: root.a, yunikorn.apache.org/schedulingPolicyParameters: placeholderTimeoutInSeconds=600
        gangSchedulingStyle=Hard, yunikorn.apache.org/task-group-name: w, yunikorn.apache.org/task-groups: '[{"name":
        "driver", "minMember": 1, "minResource": {"cpu": "1"}}, {"name": "w", "minMember": 2, "minResource": {"cpu":
        "1"}}]'}
    ownerReferences:
    - {apiVersion: v1, kind: Pod, name: waiting, controller: false, blockOwnerDeletion: false}
  spec:
    schedulerName: yunikorn
    terminationGracePeriodSeconds: 0
    containers:
    - name: pause
      image: pause
      resources:
        requests: {cpu: '1'}
