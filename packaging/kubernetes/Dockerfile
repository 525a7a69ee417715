# make bin/kube-dispatch && docker build -f packaging/kubernetes/Dockerfile -t kube-dispatch bin
FROM scratch
COPY kube-dispatch /bin/kube-dispatch
ENV PATH=/bin
USER 65532
ENTRYPOINT ["kube-dispatch"]
